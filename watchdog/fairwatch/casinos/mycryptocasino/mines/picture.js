// Compare the tiles that a player really picked with the declared ones. Nothing is sent.

const SIDE = 5;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -SIDE, ArrowDown: SIDE };

const tilesIn = (mask) => [...BigInt(mask).toString(2)].reverse().flatMap((bit, tile) => (bit === "1" ? [tile] : []));
const without = (tiles, others) => tiles.filter((tile) => !others.includes(tile));
const buttons = (panel) => [...panel.querySelectorAll(".own-board button")];
const storageKey = (panel) => `own-picks ${panel.dataset.round} ${panel.dataset.signature}`;

// The tiles in the order in which they were tapped, and whether the player cashed out.
let entry = { picked: [], won: false };

/** The declared board, with each tile turned over on which the seed says otherwise. */
function seedsBoard({ mines, forged }) {
  const [declared, turned] = [tilesIn(mines), forged.split(" ").filter(Boolean).map(Number)];
  return { turned, board: [...without(declared, turned), ...without(turned, declared)] };
}

/** What there is to say, by name, each with the tiles that it is about. */
function compare({ picked, won }, round) {
  if (!picked.length) return { nothing: [] };
  const { board, turned } = seedsBoard(round);
  const mined = picked.filter((tile) => board.includes(tile));
  const hit = round.bust === "" ? [] : [Number(round.bust)];
  const declared = [...new Set([...tilesIn(round.revealed), ...hit])].sort((one, other) => one - other);
  const [added, left_out] = [without(declared, picked), without(picked, declared)];
  if (!added.length && !left_out.length) return turned.length ? { forged: turned } : { same: [] };
  if (mined.length > 1) return { too_many: mined };
  if (!won && !mined.length && !left_out.length && !without(added, hit).length) return { no_mine: [] };
  const faults = Object.entries({ false_bust: mined.length ? [] : without(hit, picked), added, left_out });
  return { differs: [], ...Object.fromEntries(faults.filter(([, tiles]) => tiles.length)) };
}

/** As a row for `--witness`. A game ends at its mine, whenever that was tapped here. */
function download({ dataset }) {
  const safe = without(entry.picked, seedsBoard(dataset).board);
  const picks = [...safe, ...without(entry.picked, safe)].join(" ");
  const row = [dataset.signature, dataset.round, entry.won ? "won" : "", picks];
  const link = document.createElement("a");
  link.href = `data:text/csv,${encodeURIComponent(`signature,round,result,picks\r\n${row.join(",")}\r\n`)}`;
  link.download = `picks-${dataset.round.replace(/\W/g, "-")}.csv`;
  link.click();
}

function draw(panel) {
  buttons(panel).forEach((button, tile) => button.setAttribute("aria-pressed", entry.picked.includes(tile)));
  panel.querySelector("[name=won]").checked = entry.won;
}

function show(panel, said) {
  for (const line of panel.querySelectorAll("[data-says]")) {
    const tiles = said[line.dataset.says];
    line.hidden = !tiles;
    line.querySelector(":scope > [data-tiles], :scope > span > [data-tiles]")?.replaceChildren(tiles?.join(", ") ?? "");
  }
  const disputed = [...(said.added ?? []), ...(said.left_out ?? [])];
  buttons(panel).forEach((button, tile) => button.classList.toggle("disputed", disputed.includes(tile)));
}

// On the document, because a live update adds the board when an open round closes.
document.addEventListener("click", ({ target }) => {
  const control = target.closest("#own-picks :is(button, input)");
  if (!control) return;
  const panel = control.closest("#own-picks");
  const tile = Number(control.value);
  if (control.name === "clear") entry = { picked: [], won: false };
  else if (control.name === "won") entry.won = control.checked;
  else if (control.value) entry.picked = entry.picked.includes(tile) ? without(entry.picked, [tile]) : [...entry.picked, tile];
  else if (control.name === "export" && entry.picked.length) download(panel);
  draw(panel);
  // Half of the picks always differ from all of them, so nothing is said until the player asks.
  show(panel, ["compare", "export"].includes(control.name) ? compare(entry, panel.dataset) : {});
  // Last, since a browser that refuses storage throws.
  if (entry.picked.length) localStorage.setItem(storageKey(panel), JSON.stringify(entry));
  else localStorage.removeItem(storageKey(panel));
});

// The board is one stop for Tab, so that the way on to Compare is not 25 keys long.
document.addEventListener("focusin", ({ target }) => {
  if (!target.matches?.(".own-board button")) return;
  for (const each of buttons(target.closest("#own-picks"))) each.tabIndex = each === target ? 0 : -1;
});

document.addEventListener("keydown", (event) => {
  const button = event.target.closest?.(".own-board button");
  if (!button || !MOVES[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  buttons(button.closest("#own-picks"))[Number(button.value) + MOVES[event.key]]?.focus();
});

// An update draws the board afresh if the round's picks or mines have changed.
document.addEventListener("updated", () => document.querySelectorAll("#own-picks").forEach(draw));

const panel = document.getElementById("own-picks");
const kept = panel && JSON.parse(localStorage.getItem(storageKey(panel)));
if (kept) {
  entry = kept;
  panel.open = true;
  draw(panel);
}

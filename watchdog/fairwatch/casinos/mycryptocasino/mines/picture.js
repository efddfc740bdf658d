// Compare the tiles that a player really picked with the declared ones. Nothing is sent or stored.

const SIDE = 5;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -SIDE, ArrowDown: SIDE };

const tilesIn = (mask) => [...BigInt(mask).toString(2)].reverse().flatMap((bit, tile) => (bit === "1" ? [tile] : []));
const without = (tiles, others) => tiles.filter((tile) => !others.includes(tile));
const buttons = (panel) => [...panel.querySelectorAll(".own-board button")];
const isPicked = (button) => button.getAttribute("aria-pressed") === "true";

/** What there is to say, by name, each with the tiles that it is about. */
function compare(picked, { mines, revealed, bust }) {
  if (!picked.length) return { nothing: [] };
  const hit = bust === "" ? [] : [Number(bust)];
  const declared = [...new Set([...tilesIn(revealed), ...hit])].sort((one, other) => one - other);
  const allSafe = !tilesIn(mines).some((tile) => picked.includes(tile));
  const faults = Object.entries({
    false_bust: allSafe ? without(hit, picked) : [],
    added: without(declared, picked),
    left_out: without(picked, declared),
  }).filter(([, tiles]) => tiles.length);
  return faults.length ? { differs: [], ...Object.fromEntries(faults) } : { same: [] };
}

function show(panel, said) {
  for (const line of panel.querySelectorAll("[data-says]")) {
    const tiles = said[line.dataset.says];
    line.hidden = !tiles;
    line.querySelector(":scope > [data-tiles]")?.replaceChildren(tiles?.join(", ") ?? "");
  }
  const disputed = [...(said.added ?? []), ...(said.left_out ?? [])];
  buttons(panel).forEach((button, tile) => button.classList.toggle("disputed", disputed.includes(tile)));
}

// On the document, because a live update adds the board when an open round closes.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("#own-picks button");
  if (!button) return;
  const panel = button.closest("#own-picks");
  if (button.name === "clear") buttons(panel).forEach((each) => each.setAttribute("aria-pressed", false));
  else if (button.value) button.setAttribute("aria-pressed", !isPicked(button));
  const picked = buttons(panel).filter(isPicked).map((each) => Number(each.value));
  // Half of the picks always differ from all of them, so nothing is said until the player asks.
  show(panel, button.name === "compare" ? compare(picked, panel.dataset) : {});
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

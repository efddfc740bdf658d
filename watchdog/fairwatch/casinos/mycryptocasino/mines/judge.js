import * as kit from "../../toolkit.js";

const { either, said, say, skipped, step } = kit;
const TILES = 25;
const WORD_MAX = 0xffffffff;

const known = (...values) => values.every((value) => value !== null && value !== undefined);
const tiles = (mask) => [...BigInt(mask).toString(2)].reverse().flatMap((bit, tile) => (bit === "1" ? [tile] : []));
const list = (mask) => tiles(mask).join(", ") || "–";

const onTiles = (key, mask) => say(`mines.step.${key}`, { n: tiles(mask).length, tiles: list(mask) });
const mineCount = (n) => say("mines.step.count", { n });
const TERMS = { mines: mineCount, stake: (units) => say("mines.step.stake", { amount: kit.amount(units) }) };

function ending(hits, win) {
  const result = known(win) ? [win > 1 ? say("mines.step.flag", { flag: win }) : say(`mines.step.${Number(win) ? "win" : "loss"}`)] : [];
  return [hits ? onTiles("bust", hits) : say("mines.step.no_bust"), ...result];
}

export async function board(seed, slotHash, user, nonce, mines) {
  const prefix = seed + slotHash + user + kit.integerToHex(nonce, 64, "little") + kit.textToHex("mines");
  const deck = [...Array(TILES).keys()];
  let placed = 0;
  for (let block = 0; placed < mines; block++) {
    const words = (await kit.hash(prefix + kit.integerToHex(block, 64, "little"))).match(/.{8}/g);
    for (const word of words.map((each) => parseInt(each, 16))) {
      const left = TILES - placed;
      if (placed === mines || word >= WORD_MAX - (WORD_MAX % left)) continue;
      const drawn = placed + (word % left);
      [deck[placed], deck[drawn]] = [deck[drawn], deck[placed]];
      placed++;
    }
  }
  return deck.slice(0, mines).reduce((mask, tile) => mask | (1 << tile), 0);
}

const orderings = (of, picks) => (picks ? BigInt(of) * orderings(of - 1, picks - 1) : 1n);
export const multiplier = (mines, safeTiles, edgeBps) =>
  ((kit.BPS - BigInt(edgeBps)) * orderings(TILES, safeTiles)) / orderings(TILES - mines, safeTiles);

export default async function* ({ events, rules }) {
  const start = events.find((each) => each.kind === "start");
  const closes = events.filter((each) => each !== start);
  const [close] = closes;
  if (close.kind === "settle") yield* checkSettle(start, close, rules);
  else if (known(start?.stake, close.refund)) yield step("refund_mismatch", start.stake, close.refund);
  else yield skipped("refund_mismatch");
  if (start) yield kit.checkOrder(start, close);
  yield kit.checkSingleClose(closes);
}

async function* checkSettle(start, close, rules) {
  yield kit.checkCommitment(start, close);
  if (start) yield step("entropy_mismatch", start.slot_hash, close.slot_hash);
  const terms = ["mines", "stake"].filter((name) => known(start?.[name], close[name]));
  const termsOf = (event) => terms.map((name) => event[name]).join(", ");
  const inWords = (event) => terms.map((name) => TERMS[name](event[name]));
  if (terms.length) yield said(step("terms_mismatch", termsOf(start), termsOf(close)), inWords(start), inWords(close));

  const count = Number(close.mines ?? (Number(start?.mines) || tiles(close.board).length));
  const possible = count >= 1 && count < TILES;
  const derived = possible && (await board(close.seed, close.slot_hash, close.user, close.nonce, count));
  yield possible
    ? said(step("board_mismatch", list(derived), list(close.board)), onTiles("board", derived), onTiles("board", close.board))
    : said(step("board_mismatch", "1–24", count), say("mines.step.possible"), mineCount(count));

  const bust = known(close.bust_tile) && close.bust_tile < TILES ? 1n << BigInt(close.bust_tile) : 0n;
  const revealed = BigInt(close.revealed ?? 0);
  // The picks that end a game: those on a mine, and those off the board.
  const hits = (revealed | bust) & (BigInt(close.board) | (-1n << BigInt(TILES)));
  const won = known(close.bust_tile) ? Number(!bust) : close.is_win && Math.min(close.is_win, 1);
  const outcome = (mask, win) => `bust_tile ${list(mask)}; is_win ${win ?? "–"}`;
  const declared = outcome(bust, close.is_win ?? won) + (bust & revealed ? `; revealed_mask ${list(bust)}` : "");
  const alsoSafe = bust & revealed ? [onTiles("also_safe", bust)] : [];
  const coherent = said(step("outcome_mismatch", outcome(hits, won), declared), ending(hits, won), [...ending(bust, close.is_win ?? won), ...alsoSafe]);
  if (coherent.status === "failed" || known(close.revealed, close.bust_tile)) yield coherent;
  if (!start || coherent.status === "failed") return yield skipped("multiplier_mismatch");

  const safe = tiles(revealed).length;
  const reachable = known(close.revealed) && possible && safe <= TILES - count;
  const reached = reachable ? multiplier(count, safe, start.edge_bps ?? rules.edge_bps) : null;
  yield known(reached, close.multiplier_bps)
    ? step("multiplier_mismatch", either(won ? [reached] : [reached, 0], close.multiplier_bps), close.multiplier_bps)
    : skipped("multiplier_mismatch");
  if (!known(close.payout, won)) return;
  if (!won) return yield step("payout_mismatch", 0, close.payout);
  const cap = start.max_payout ?? rules.max_payout;
  const due = [close.stake, start.stake].flatMap((stake) =>
    [close.multiplier_bps, reached].flatMap((bps) => (known(stake, bps) ? [kit.payout(stake, bps, cap)] : [])),
  );
  const mayBeCapped = cap === null && BigInt(close.payout) > 0n && BigInt(close.payout) < due[0];
  if (due.length) yield step("payout_mismatch", either(due, close.payout), close.payout, mayBeCapped);
}

// Judge a round from its events' fields and the published terms. The server's verdict is no input.
// Integers arrive as decimal strings, because a JSON number cannot hold 64 bits.

import * as games from "./games.js";

const WEB_CRYPTO_HASHES = { sha256: "SHA-256", sha512: "SHA-512" };

/** With `doubtful`, a difference may lie in a rule that is not published, and accuses nobody. */
function step(check, derived, declared, doubtful = false) {
  const differs = String(derived) !== String(declared);
  const status = !differs ? "passed" : doubtful ? "not_run" : "failed";
  return { check, derived: String(derived), declared: String(declared), status };
}

const skipped = (check) => ({ check, derived: "", declared: "", status: "not_run" });
const known = (...values) => values.every((value) => value !== null && value !== undefined);
const list = (mask) => games.tiles(mask).join(", ") || "–";
const either = (candidates, declared) =>
  candidates.find((each) => String(each) === declared) ?? candidates[0];

async function* commitment(opening, close) {
  yield opening
    ? step("commitment_mismatch", await games.hash(close.seed), opening.commitment)
    : skipped("commitment_mismatch");
}

async function* mines({ events, rules }) {
  const start = events.find((each) => each.kind === "start");
  const close = events.find((each) => each.kind !== "start");
  if (close.kind === "cancel") {
    yield known(start?.stake, close.refund)
      ? step("refund_mismatch", start.stake, close.refund)
      : skipped("refund_mismatch");
    return;
  }
  yield* commitment(start, close);
  if (start) yield step("entropy_mismatch", start.slot_hash, close.slot_hash);
  const terms = ["mines", "stake"].filter((name) => known(start?.[name], close[name]));
  const termsOf = (event) => terms.map((name) => event[name]).join(", ");
  if (terms.length) yield step("terms_mismatch", termsOf(start), termsOf(close));

  const count = Number(close.mines ?? start?.mines ?? games.tiles(close.board).length);
  if (count < 1 || count >= games.TILES) {
    yield step("board_mismatch", "1–24", count);
    return;
  }
  const board = await games.minesBoard(close.seed, close.slot_hash, close.user, close.nonce, count);
  yield step("board_mismatch", list(board), list(close.board));
  if (close.revealed === null) yield skipped("multiplier_mismatch");
  else yield* minesOutcome(start, close, count, rules);
}

function* minesOutcome(start, close, count, rules) {
  const bust = known(close.bust_tile) && close.bust_tile < games.TILES ? BigInt(close.bust_tile) : null;
  const bustMask = bust === null ? 0n : 1n << bust;
  const revealed = BigInt(close.revealed);
  const picks = revealed | bustMask;
  const hits = (picks & BigInt(close.board)) | ((picks >> 25n) << 25n);
  const won = known(close.bust_tile) ? String(Number(bust === null)) : close.is_win;
  const outcome = (mask, win) => `bust_tile ${list(mask)}; is_win ${win ?? "–"}`;
  const declared = outcome(bustMask & ~revealed, close.is_win ?? won);
  const coherent = step("outcome_mismatch", outcome(hits, won), declared);
  yield coherent;
  const safe = games.tiles(revealed).length;
  if (!start || coherent.status === "failed" || safe > games.TILES - count) {
    yield skipped("multiplier_mismatch");
    return;
  }
  const reached = games.minesMultiplier(count, safe, start.edge_bps ?? rules.edge_bps);
  const multiplier = either(won === "1" ? [reached] : [reached, 0n], close.multiplier_bps);
  yield known(close.multiplier_bps)
    ? step("multiplier_mismatch", multiplier, close.multiplier_bps)
    : skipped("multiplier_mismatch");
  const stake = start.stake ?? close.stake;
  if (!known(stake, close.payout, won)) return;
  const cap = start.max_payout ?? rules.max_payout;
  const due = won === "1" ? games.payout(stake, reached, cap) : 0n;
  yield step("payout_mismatch", due, close.payout, cap === null && BigInt(close.payout) < due);
}

async function* crash({ events, rules, note }) {
  const [prepare, start, close] = ["prepare", "start", "finalize"].map((kind) =>
    events.find((each) => each.kind === kind),
  );
  yield* commitment(prepare, close);
  yield start
    ? step("entropy_mismatch", start.slot_hash, close.slot_hash)
    : skipped("entropy_mismatch");
  const edgeAt = ({ slot }) =>
    rules.edges.filter((edge) => BigInt(edge.from_slot) <= BigInt(slot)).pop()?.bps ?? 150;
  const points = (edges) =>
    Promise.all(edges.map((edge) => games.crashPoint(close.slot_hash, close.seed, edge)));
  // No event carries the edge. A point that fits another plausible one may be our mistake.
  const configured = await points([close, events[0]].map(edgeAt));
  const plausible = await points([...rules.known_edges, ...(note ?? []).slice(0, 1)]);
  const doubtful = plausible.map(String).includes(close.point_bps);
  yield step("crash_point_mismatch", either(configured, close.point_bps), close.point_bps, doubtful);
}

async function* gamba({ events: [game], note }) {
  const [promised, encodingConfirmed] = note ?? [];
  const revealed = await games.hash(games.textToHex(game.rng_seed));
  yield promised
    ? step("commitment_mismatch", revealed, promised, encodingConfirmed !== "1")
    : skipped("commitment_mismatch");
  if (!game.bet.length) {
    yield step("result_mismatch", "–", game.result_index);
    return;
  }
  const index = await games.gambaIndex(game.rng_seed, game.client_seed, game.nonce, game.bet.length);
  yield step("result_mismatch", index, game.result_index);
  yield step("multiplier_mismatch", game.bet[index], game.multiplier_bps);
  // How Gamba rounds, and whether fees come out of the payout, is not published.
  const due = games.payout(game.wager, game.bet[index]);
  const slack = game.extras.reduce((sum, each) => sum + BigInt(each), 1n);
  const difference = due - BigInt(game.payout);
  yield step("payout_mismatch", due, game.payout, -slack <= difference && difference <= slack);
}

async function* dice({ events: [bet], rules }) {
  const { formula } = rules;
  const algorithm = WEB_CRYPTO_HASHES[formula?.hash];
  if (!algorithm) {
    yield skipped("result_mismatch");
    return;
  }
  const parts = formula.inputs.map((input) => {
    const [name, type = name === "nonce" ? "u64" : "bytes32"] = input.split(":");
    if (input === "tag") return games.textToHex(formula.tag);
    if (type === "bytes32") return bet.inputs[name];
    return games.integerToHex(bet.inputs[name], Number(type.slice(1)), formula.input_byte_order);
  });
  const [lowest, highest] = rules.range.map(BigInt);
  const { digest_bytes: size, digest_byte_order: order } = formula;
  const roll = await games.diceRoll(parts.join(""), algorithm, size, order, lowest, highest);
  yield step("result_mismatch", roll, bet.roll);
  yield rules.payout
    ? step("payout_mismatch", dicePayout(bet, roll, lowest, highest, rules), bet.payout)
    : skipped("payout_mismatch");
}

function dicePayout(bet, roll, lowest, highest, rules) {
  const target = BigInt(bet.target);
  const [from, to] = {
    under: [lowest, target - 1n],
    at_most: [lowest, target],
    over: [target + 1n, highest],
    at_least: [target, highest],
  }[(Number(bet.flagged) && rules.win_if_flagged) || rules.win];
  if (roll < from || roll > to) return 0n;
  const winning = (to < highest ? to : highest) - (from > lowest ? from : lowest) + 1n;
  const { edge_bps: edge, rounding, cap } = rules.payout;
  const kept = (10000n - BigInt(edge)) * (highest - lowest + 1n);
  return rounding === "multiplier_first"
    ? games.payout(bet.stake, kept / winning, cap)
    : games.payout((BigInt(bet.stake) * kept) / winning, 1n, cap);
}

const JUDGES = { mines, crash, gamba, dice };

export const canJudge = (game) => Object.hasOwn(JUDGES, game);

export async function judge(round) {
  const steps = [];
  for await (const each of JUDGES[round.game](round)) steps.push(each);
  const any = (status) => steps.some((each) => each.status === status);
  return { steps, status: any("failed") ? "failed" : any("not_run") ? "not_run" : "passed" };
}

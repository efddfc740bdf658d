import * as kit from "../../toolkit.js";

const seedHash = (game) => kit.hash(kit.textToHex(game.rng_seed));
const ofKind = (events, kind) => (events ?? []).filter((each) => each.kind === kind);
const settleOf = (events) => ofKind(events, "settle")[0];
const follows = (game, earlier) => earlier?.user === game.user && BigInt(earlier.nonce) + 1n === BigInt(game.nonce);

async function checkLink(events, earlier, doubtful) {
  const game = settleOf(events);
  const revealed = await seedHash(game);
  const step = (promised) => kit.step("commitment_mismatch", revealed, promised.toLowerCase(), doubtful);
  if (follows(game, earlier) && !ofKind(events, "closure").length) return step(earlier.next_seed_hash);
  const [bet] = ofKind(events, "bet");
  const commits = ofKind(events, "commit");
  const timely = commits.filter((each) => !bet || BigInt(each.slot) <= BigInt(bet.slot));
  const standing = timely.filter((each) => each.slot === timely.at(-1).slot);
  const fits = (each) => each.next_seed_hash === revealed;
  if (standing.length && standing.every(fits)) return step(revealed);
  const binding = standing.length ? standing : commits.slice(0, 1);
  if (binding.length && game.nonce === "0" && !commits.some(fits)) return step(binding.at(-1).next_seed_hash);
  return kit.skipped("commitment_mismatch");
}

function checkTerms(game, bets) {
  const terms = (each) => JSON.stringify([each.wager, each.bet, each.client_seed]);
  const inWords = ({ wager, bet, client_seed: seed }) =>
    kit.say("gamba.step.terms", { amount: kit.amount(wager), outcomes: bet.map(kit.multiplier), seed });
  const placed = bets.findLast((each) => terms(each) === terms(game)) ?? bets.at(-1);
  return kit.said(kit.step("terms_mismatch", terms(placed), terms(game)), inWords(placed), inWords(game));
}

export default async function* (round) {
  const game = settleOf(round.events);
  if (!game) return yield kit.skipped("result_mismatch");
  // How a seed is hashed is not published, so a broken link is proof only beside one that holds.
  const rounds = [round.events, ...round.others].filter(settleOf);
  const games = [undefined, ...rounds.map(settleOf)];
  const links = await Promise.all(rounds.flatMap((later) => games.map((earlier) => checkLink(later, earlier))));
  // Bets that were never settled can lie between two games. Then the note says which one it follows.
  const previous = settleOf(round.previous) ?? games.find((each) => each?.next_seed_hash.toLowerCase() === round.note?.[0] && follows(game, each));
  yield checkLink(round.events, previous, !links.some((link) => link.status === "passed"));
  const bets = ofKind(round.events, "bet");
  if (bets.length) yield checkTerms(game, bets);
  yield* checkAmounts(game);
  const settled = ofKind(round.previous, "settle").slice(0, 1);
  yield kit.checkNonceUsedOnce({ events: ofKind(round.events, "settle"), previous: settled.length || round.previous?.length === 0 ? settled : null });
}

async function* checkAmounts({ bet, result_index: index, multiplier_bps: multiplier, ...game }) {
  const digest = await kit.hmac(kit.textToHex(game.rng_seed), kit.textToHex(`${game.client_seed}-${game.nonce}`));
  const derived = bet.length ? parseInt(digest.slice(0, 5), 16) % bet.length : "–";
  yield kit.step("result_mismatch", derived, index);
  if (index >= bet.length) return;
  const fitting = [bet[index], bet[derived]];
  yield kit.step("multiplier_mismatch", kit.either(fitting, multiplier), multiplier);
  // Nor is it published how a payout is rounded, or which of the fees come out of it.
  const due = [multiplier, ...fitting].map((bps) => kit.payout(game.wager, bps));
  const extras = [game.creator_fee, game.gamba_fee, game.pool_fee, game.jackpot_fee, game.jackpot_payout_to_user];
  const sums = extras.reduce((some, fee) => [...some, ...some.map((sum) => sum + BigInt(fee ?? 0))], [0n]);
  const distance = (one, other) => (one < other ? other - one : one - other);
  const doubtful = sums.some((sum) => distance(sum, distance(due[0], BigInt(game.payout))) <= 1n);
  yield kit.step("payout_mismatch", kit.either(due, game.payout), game.payout, doubtful);
}

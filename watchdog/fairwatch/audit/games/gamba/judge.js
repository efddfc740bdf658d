import * as kit from "../../toolkit.js";

const seedHash = (game) => kit.hash(kit.textToHex(game.rng_seed));
const follows = (game, earlier) => earlier?.user === game.user && BigInt(earlier.nonce) + 1n === BigInt(game.nonce);

async function checkLink(game, earlier, doubtful) {
  if (!follows(game, earlier)) return kit.skipped("commitment_mismatch");
  return kit.step("commitment_mismatch", await seedHash(game), earlier.next_seed_hash.toLowerCase(), doubtful);
}

export default async function* (round) {
  const [game] = round.events;
  // How a seed is hashed is not published, so a broken link is proof only beside one that holds.
  const games = [game, ...round.others.flatMap((events) => events.slice(0, 1))];
  const links = await Promise.all(games.flatMap((later) => games.map((earlier) => checkLink(later, earlier))));
  yield checkLink(game, round.previous?.[0], !links.some((link) => link.status === "passed"));
  yield* checkAmounts(game);
  yield kit.checkNonceUsedOnce(round);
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

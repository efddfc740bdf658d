import { Evaluator, fromLiteral } from "../../expression.js";
import * as kit from "../../toolkit.js";

const WEB_CRYPTO_HASHES = { sha256: "SHA-256", sha512: "SHA-512" };

async function roll(bet, formula, [lowest, highest]) {
  const parts = formula.inputs.map((input) => {
    const [name, type = name === "nonce" ? "u64" : "bytes32"] = input.split(":");
    if (input === "tag") return kit.textToHex(formula.tag);
    if (type === "bytes32") return bet.inputs[name];
    return kit.integerToHex(bet.inputs[name], Number(type.slice(1)), formula.input_byte_order);
  });
  const digest = await kit.hash(parts.join(""), WEB_CRYPTO_HASHES[formula.hash]);
  const number = kit.inOrder(digest.slice(0, 2 * formula.digest_bytes), formula.digest_byte_order);
  return lowest + (BigInt(`0x${number}`) % (highest - lowest + 1n));
}

function payout(bet, rolled, rules, [lowest, highest]) {
  const target = BigInt(bet.target);
  const [from, to] = {
    under: [lowest, target - 1n],
    at_most: [lowest, target],
    over: [target + 1n, highest],
    at_least: [target, highest],
  }[(Number(bet.flagged) && rules.win_if_flagged) || rules.win];
  if (rolled < from || rolled > to || rolled < lowest || rolled > highest) return 0n;
  const winning = (to < highest ? to : highest) - (from > lowest ? from : lowest) + 1n;
  const { edge_bps: edge, rounding, cap } = rules.payout;
  const kept = (kit.BPS - BigInt(edge)) * (highest - lowest + 1n);
  return rounding === "multiplier_first"
    ? kit.payout(bet.stake, kept / winning, cap)
    : kit.payout((BigInt(bet.stake) * kept) / winning, 1n, cap);
}

export default async function* (round) {
  const { events: [bet], rules, own } = round;
  const range = rules.range?.map(BigInt);
  const derived = rules.formula?.hash in WEB_CRYPTO_HASHES ? [await roll(bet, rules.formula, range)] : [];
  const worked = own && (await new Evaluator().attempt(own.roll, fromLiteral(own.inputs)));
  if (typeof worked === "bigint" && worked >= range[0] && worked <= range[1]) derived.push(worked);
  yield derived.length ? kit.step("result_mismatch", derived[0], bet.roll) : kit.skipped("result_mismatch");
  if (rules.payout && ![bet.stake, bet.target, bet.payout].includes(null)) {
    const due = [BigInt(bet.roll), ...derived].map((rolled) => payout(bet, rolled, rules, range));
    // Under a hash that browsers lack, the payout may follow from a roll that we cannot derive.
    yield kit.step("payout_mismatch", kit.either(due, bet.payout), bet.payout, rules.formula && !derived.length);
  } else yield kit.skipped("payout_mismatch");
  yield kit.checkNonceUsedOnce(round);
}

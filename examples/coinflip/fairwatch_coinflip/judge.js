import * as kit from "../../toolkit.js";

export default async function* ({ events, rules }) {
  const bet = events.find((each) => each.kind === "start");
  const closes = events.filter((each) => each.kind === "settle");
  const [settle] = closes;
  yield kit.checkCommitment(bet, settle);
  yield kit.checkSingleClose(closes);
  if (!bet) return;
  const digest = await kit.hash(settle.seed + bet.slot_hash);
  yield kit.step("result_mismatch", parseInt(digest[0], 16) >> 3, settle.face);
  const due = settle.face === bet.call ? kit.payout(bet.stake, rules.win_bps) : 0;
  yield kit.step("payout_mismatch", due, settle.payout);
}

import { keccak256 } from "../../keccak.js";
import * as kit from "../../toolkit.js";

const REFUNDED = 2n ** 64n - 1n;
const REWARD = 10n ** 11n;
const LONGEST_GAP = 20000;
const u64 = (number) => kit.integerToHex(number, 64, "little");
const closeOf = (events) => events?.find((each) => each.kind === "reset");
const distance = (later, earlier) => Number(BigInt(later.round_id) - BigInt(earlier.round_id));
const valueOf = (slotHash, reset, samples) => keccak256(slotHash + reset.seed + u64(samples));

function hashed(seed, times) {
  for (let done = 0; done < times; done++) seed = keccak256(seed);
  return seed;
}

function linked(later, earlier) {
  const steps = distance(later, earlier);
  return steps > 0 && steps <= LONGEST_GAP && hashed(later.seed, steps) === earlier.seed;
}

// The note only says which numbers to try. Each is hashed here before it counts.
export default async function* ({ events, others, note }) {
  const reset = closeOf(events);
  const [promised, steps, samples] = note ?? [null, null, null];
  const neighbours = others.map(closeOf).filter((each) => each?.seed);
  const refunded = BigInt(reset.winning_square) === REFUNDED;
  if (reset.seed && neighbours.some((each) => each.seed === promised)) {
    const chained = neighbours.filter((each) => linked(reset, each));
    const sound = chained.find((each) => each.seed === promised) ?? chained[0];
    yield kit.step("commitment_mismatch", sound ? sound.seed : hashed(reset.seed, Number(steps)), sound?.seed ?? promised);
  } else if (!refunded) yield kit.skipped("commitment_mismatch");
  if (!refunded) {
    const taken = events.filter((each) => each.kind === "sample" && each.slot_hash);
    const sample = taken.find((each) => each.end_slot === reset.end_slot) ?? taken[0];
    yield checkResult(reset, sample, samples, neighbours);
    if (sample && reset.slot_hash) yield checkSample(reset, sample);
    // A warning is no failed step, and no pass either.
    if (events.some((each) => isForeseeable(reset, each, sample))) yield kit.skipped("entropy_predictable");
  }
  if (reset.treasury_paid !== null) yield kit.step("payment_mismatch", reset.total_vaulted, reset.treasury_paid);
  yield kit.checkSingleClose(events.filter((each) => each.kind === "reset"));
}

function checkResult(reset, sample, samples, neighbours) {
  const step = (...values) => kit.step("result_mismatch", ...values);
  if (!reset.seed || !reset.value || !reset.slot_hash) return kit.skipped("result_mismatch");
  const rng = reset.value.match(/.{16}/g).reduce((sum, word) => sum ^ BigInt(`0x${kit.inOrder(word, "little")}`), 0n);
  const square = step(rng % 25n, reset.winning_square);
  if (square.status === "failed") return square;
  if (reset.rng !== null && BigInt(reset.rng) !== rng) return step(rng, reset.rng);
  const reversed = BigInt(`0b${[...rng.toString(2).padStart(64, "0")].reverse().join("")}`);
  const hit = reversed % (BigInt(reset.round_id) >= 335000n ? 500n : 625n) === 0n;
  const paid = reset.motherlode !== "0";
  if (paid ? !hit : hit && BigInt(reset.total_minted) > REWARD) return step(hit ? "> 0" : 0, reset.motherlode);
  if (samples === null) return kit.skipped("result_mismatch");
  const values = [reset.slot_hash, sample?.slot_hash].filter(Boolean).map((each) => valueOf(each, reset, samples));
  if (values.includes(reset.value)) return square;
  const bearsOut = (other) =>
    (linked(reset, other) || linked(other, reset)) &&
    valueOf(other.slot_hash, other, BigInt(samples) + BigInt(distance(reset, other))) === other.value;
  return step(values[0], reset.value, !neighbours.some((each) => each.slot_hash && bearsOut(each)));
}

function isForeseeable(reset, event, legible) {
  if (event.kind !== "sample" || reset.slot_hash !== keccak256(u64(reset.end_slot))) return false;
  const delay = BigInt(event.slot) - BigInt(reset.end_slot);
  return delay === 0n || (event === legible && (delay < 0n || delay > 512n || event.generated === "0"));
}

function checkSample(reset, sample) {
  const step = (...values) => kit.step("entropy_mismatch", ...values);
  const fallback = keccak256(u64(reset.end_slot));
  if (sample.end_slot !== reset.end_slot) return step(reset.end_slot, sample.end_slot);
  if (sample.generated === "1" && sample.slot_hash !== fallback) return step(fallback, sample.slot_hash);
  return step(sample.slot_hash, reset.slot_hash);
}

// What a game's judge.js is built from. Bytes are hex, and integers are BigInt or decimal text.

export const BPS = 10000n;

const toBytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
const toHex = (buffer) =>
  Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");

export const inOrder = (hex, order) => (order === "big" ? hex : hex.match(/../g).reverse().join(""));
export const textToHex = (text) => toHex(new TextEncoder().encode(text));
export const integerToHex = (value, bits, order) =>
  inOrder(BigInt.asUintN(bits, BigInt(value)).toString(16).padStart(bits / 4, "0"), order);
export const hash = async (hex, algorithm = "SHA-256") =>
  toHex(await crypto.subtle.digest(algorithm, toBytes(hex)));

export async function hmac(keyHex, hex, hashName = "SHA-256") {
  // WebCrypto refuses an empty key. HMAC pads keys with zeros, so one zero is the same key.
  const algorithm = { name: "HMAC", hash: hashName };
  const key = await crypto.subtle.importKey("raw", toBytes(keyHex || "00"), algorithm, false, ["sign"]);
  return toHex(await crypto.subtle.sign("HMAC", key, toBytes(hex)));
}

export function payout(stake, multiplierBps, cap = null) {
  const uncapped = (BigInt(stake) * BigInt(multiplierBps)) / BPS;
  return cap !== null && BigInt(cap) < uncapped ? BigInt(cap) : uncapped;
}

/** With `doubtful`, a difference may lie in a rule that is not published, and accuses nobody. */
export function step(check, derived, declared, doubtful = false) {
  const status = String(derived) === String(declared) ? "passed" : doubtful ? "not_run" : "failed";
  return { check, derived: String(derived), declared: String(declared), status };
}

/** A text under `step` in the site's texts, or under `GAME.step` in the game's. */
export const say = (key, blanks = {}) => ({ key, blanks });
export const amount = (units) => ({ units: String(units) });
export const multiplier = (bps) => ({ bps: String(bps) });
/** The step, with phrases for readers in the place of its raw values. A list joins several. */
export const said = (judged, derived, declared) => ({ ...judged, said: [derived, declared] });

export const skipped = (check) => ({ check, derived: "", declared: "", status: "not_run" });

/** For a value that is already in dispute: what follows from any version is no second fault. */
export const either = (candidates, declared) =>
  candidates.find((each) => String(each) === String(declared)) ?? candidates[0];

export const checkCommitment = async (commit, reveal) =>
  commit ? step("commitment_mismatch", await hash(reveal.seed), commit.commitment) : skipped("commitment_mismatch");

export const checkSingleClose = (closes) =>
  said(step("double_close", 1, closes.length), say("step.closes", { n: 1 }), say("step.closes", { n: closes.length }));

export function checkOrder(earlier, later, leastSlots = 0n) {
  const first = BigInt(earlier.slot) + leastSlots;
  const status = BigInt(later.slot) >= first ? "passed" : "failed";
  const judged = { ...step("order_violation", `≥ ${first}`, later.slot), status };
  return said(judged, say("step.from_slot", { slot: first }), say("step.slot", { slot: later.slot }));
}

/** For a round of one event. A reopened account counts from 0 or 1, so those may come twice. */
export function checkNonceUsedOnce({ events, previous }) {
  if (previous?.length === 0 && events.length === 1) return skipped("double_close");
  const replayed = previous?.[0]?.nonce === events[0].nonce && events[0].nonce > 1;
  return checkSingleClose(replayed ? [...previous, ...events] : events);
}

// The casinos' published mathematics, on WebCrypto and exact integers. Bytes are given as hex.

export const TILES = 25;
const BPS = 10000n;
const WORD_MAX = 0xffffffff;
const DRAW_RANGE = 2n ** 32n;

const utf8 = (text) => new TextEncoder().encode(text);
const toBytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
const toHex = (buffer) =>
  Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");
const inOrder = (hex, order) => (order === "big" ? hex : hex.match(/../g).reverse().join(""));

export const textToHex = (text) => toHex(utf8(text));

export function integerToHex(value, bits, order) {
  return inOrder(BigInt.asUintN(bits, BigInt(value)).toString(16).padStart(bits / 4, "0"), order);
}

export async function hash(hex, algorithm = "SHA-256") {
  return toHex(await crypto.subtle.digest(algorithm, toBytes(hex)));
}

export function tiles(mask) {
  return [...BigInt(mask).toString(2)].reverse().flatMap((bit, tile) => (bit === "1" ? [tile] : []));
}

export async function minesBoard(seed, slotHash, user, nonce, mines) {
  const prefix = seed + slotHash + user + integerToHex(nonce, 64, "little") + textToHex("mines");
  const deck = [...Array(TILES).keys()];
  let placed = 0;
  for (let block = 0; placed < mines; block++) {
    const words = (await hash(prefix + integerToHex(block, 64, "little"))).match(/.{8}/g);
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

export function minesMultiplier(mines, safeTiles, edgeBps) {
  let above = BPS - BigInt(edgeBps);
  let below = 1n;
  for (let pick = 0; pick < safeTiles; pick++) {
    above *= BigInt(TILES - pick);
    below *= BigInt(TILES - mines - pick);
  }
  return above / below;
}

export function payout(stake, multiplierBps, cap = null) {
  const uncapped = (BigInt(stake) * BigInt(multiplierBps)) / BPS;
  return cap !== null && BigInt(cap) < uncapped ? BigInt(cap) : uncapped;
}

export async function crashPoint(slotHash, seed, edgeBps) {
  const drawn = BigInt(`0x${(await hash(slotHash + seed)).slice(0, 8)}`);
  const draw = drawn < DRAW_RANGE - 1000n ? drawn : DRAW_RANGE - 1000n;
  const point = ((BPS - BigInt(edgeBps)) * DRAW_RANGE) / (DRAW_RANGE - draw);
  return point > BPS ? point : BPS;
}

export async function gambaIndex(rngSeed, clientSeed, nonce, outcomes) {
  // WebCrypto refuses an empty key. HMAC pads keys with zeros, so one zero is the same key.
  const secret = rngSeed ? utf8(rngSeed) : new Uint8Array(1);
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", secret, algorithm, false, ["sign"]);
  const digest = toHex(await crypto.subtle.sign("HMAC", key, utf8(`${clientSeed}-${nonce}`)));
  return parseInt(digest.slice(0, 5), 16) % outcomes;
}

export async function diceRoll(message, algorithm, size, order, lowest, highest) {
  const number = inOrder((await hash(message, algorithm)).slice(0, 2 * size), order);
  return lowest + (BigInt(`0x${number}`) % (highest - lowest + 1n));
}

// Keccak-256 and SHA3-256, which WebCrypto lacks. Both take hex and return hex.

const RATE = 136;
const rotate = (lane, by) => BigInt.asUintN(64, (lane << by) | (lane >> (64n - by)));

function permute(lanes) {
  let register = 1;
  for (let round = 0; round < 24; round++) {
    const parity = [0, 1, 2, 3, 4].map((x) => lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20]);
    for (let at = 0; at < 25; at++) lanes[at] ^= parity[(at + 4) % 5] ^ rotate(parity[(at + 1) % 5], 1n);
    for (let step = 0, x = 1, y = 0, carried = lanes[1]; step < 24; step++) {
      [x, y] = [y, (2 * x + 3 * y) % 5];
      [carried, lanes[x + 5 * y]] = [lanes[x + 5 * y], rotate(carried, BigInt((((step + 1) * (step + 2)) / 2) % 64))];
    }
    for (let start = 0; start < 25; start += 5) {
      const row = lanes.slice(start, start + 5);
      for (let x = 0; x < 5; x++) lanes[start + x] = row[x] ^ (~row[(x + 1) % 5] & row[(x + 2) % 5]);
    }
    // The round's constant comes from a shift register, one bit at a time.
    for (let bit = 0; bit < 7; bit++) {
      if (register & 1) lanes[0] ^= 1n << BigInt(2 ** bit - 1);
      register = ((register << 1) ^ (register & 0x80 ? 0x71 : 0)) & 0xff;
    }
  }
}

function sponge(hex, suffix) {
  const length = hex.length / 2;
  const padded = new Uint8Array(length - (length % RATE) + RATE);
  padded.set((hex.match(/../g) ?? []).map((pair) => parseInt(pair, 16)));
  padded[length] ^= suffix;
  padded[padded.length - 1] ^= 0x80;
  const view = new DataView(padded.buffer);
  const lanes = Array(25).fill(0n);
  for (let start = 0; start < padded.length; start += RATE) {
    for (let at = 0; at < RATE / 8; at++) lanes[at] ^= view.getBigUint64(start + 8 * at, true);
    permute(lanes);
  }
  const littleEndian = (lane) => lane.toString(16).padStart(16, "0").match(/../g).reverse().join("");
  return lanes.slice(0, 4).map(littleEndian).join("");
}

export const keccak256 = (hex) => sponge(hex, 0x01);
export const sha3_256 = (hex) => sponge(hex, 0x06);

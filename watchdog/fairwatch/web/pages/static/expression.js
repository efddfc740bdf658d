// Walk an expression's tree to the value that Python's compiled form gives, in as many steps.
// Integers are BigInt, bytes are hex, lists are arrays, records are Maps, and None is null.

import { keccak256, sha3_256 } from "./keccak.js";
import { hash, hmac, textToHex } from "./toolkit.js";

/** An input is missing. The message is its name. */
export class Unknown extends Error {}
export class Fault extends Error {}

const [MAX_BITS, MAX_LENGTH, MAX_DEPTH] = [1024n, 16384, 32];
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";

const need = (holds, value) => {
  if (!holds) throw new Fault();
  return value;
};
const isInteger = (value) => typeof value === "bigint";
const isBytes = (value) => typeof value === "string";
const kindOf = (value) => (Array.isArray(value) ? "list" : value instanceof Map ? "record" : typeof value);
const KINDS = { i: isInteger, b: isBytes, s: (value) => isBytes(value) || Array.isArray(value), a: () => true };

export const truthy = (value) => Boolean(value?.length ?? value?.size ?? value);
const pairs = (hex) => hex.match(/../g) ?? [];
const itemsOf = (whole) => (isBytes(whole) ? pairs(whole).map((pair) => BigInt(`0x${pair}`)) : [...whole]);
const lengthOf = (whole) => (isBytes(whole) ? whole.length / 2 : whole.length);
const reversed = (whole) => (isBytes(whole) ? pairs(whole).reverse().join("") : [...whole].reverse());
const ascii = (hex) => String.fromCharCode(...itemsOf(hex).map(Number));
const abs = (number) => (number < 0n ? -number : number);
const small = (count) => need(count >= 0n && count <= MAX_BITS, count);
const integers = (whole) => need(itemsOf(whole).every(isInteger), itemsOf(whole));
const fromBigEndian = (hex) => BigInt(`0x0${hex}`);
const tableKey = (key) => (isBytes(key) ? `#${key}` : need(isInteger(key), `=${key}`));
const place = (whole, at) =>
  need(isInteger(at) && at >= -lengthOf(whole) && at < lengthOf(whole)) ?? Number(at) + (at < 0n ? lengthOf(whole) : 0);

function item(whole, at) {
  if (whole instanceof Map) return need(whole.has(tableKey(at)), whole.get(tableKey(at)));
  const index = place(need(KINDS.s(whole), whole), at);
  return isBytes(whole) ? fromBigEndian(whole.slice(2 * index, 2 * index + 2)) : whole[index];
}

function toBigEndian(number, size) {
  const bound = 1n << (8n * small(size));
  need(-bound <= 2n * number && number < bound);
  return (bound + ((number + bound) % bound)).toString(16).slice(1);
}

function number(text, places = 0n) {
  const match = /^(-?[0-9]{1,300})(?:\.([0-9]{1,300}))?$/.exec(ascii(text));
  const count = Number(small(need(match, places)));
  return BigInt(match[1] + (match[2] ?? "").padEnd(count, "0").slice(0, count));
}

function base58(hex) {
  let text = "";
  for (let left = fromBigEndian(need(hex.length <= 128, hex)); left; left /= 58n) text = BASE58[left % 58n] + text;
  return textToHex("1".repeat(/^(00)*/.exec(hex)[0].length / 2) + text);
}

function unbase58(hex) {
  const text = ascii(hex);
  need(/^[1-9A-HJ-NP-Za-km-z]{0,128}$/.test(text));
  const whole = [...text].reduce((sum, digit) => sum * 58n + BigInt(BASE58.indexOf(digit)), 0n);
  const digits = whole ? whole.toString(16) : "";
  return "00".repeat(/^1*/.exec(text)[0].length) + "0".repeat(digits.length % 2) + digits;
}

const extreme = (better) => (...given) => {
  const items = integers(given.length === 1 && KINDS.s(given[0]) ? given[0] : given);
  return need(items.length, items).reduce((best, each) => (better(each, best) ? each : best));
};

function range(first, end, step = 1n) {
  if (end === undefined) [first, end] = [0n, first];
  const made = [];
  for (let at = need(step, first); (step > 0n ? at < end : at > end) && made.length <= MAX_LENGTH; at += step) made.push(at);
  return made;
}

function sorted(whole) {
  const key = (each) => (Array.isArray(each) && each.length ? each[0] : each);
  integers(itemsOf(whole).map(key));
  return itemsOf(whole).sort((one, other) => Number(key(one) > key(other)) - Number(key(one) < key(other)));
}

function swapped(whole, swaps) {
  const items = itemsOf(whole);
  for (const pair of itemsOf(swaps)) {
    const [one, other] = need(Array.isArray(pair) && pair.length === 2, pair).map((at) => place(items, at));
    [items[one], items[other]] = [items[other], items[one]];
  }
  return items;
}

function taken(whole, places) {
  const left = itemsOf(whole);
  return itemsOf(places).map((at) => left.splice(place(left, at), 1)[0]);
}

// Whether 32 bytes are a point of Ed25519: (y² − 1) / (dy² + 1) is a square, by Euler's criterion.
function isOnCurve(hex) {
  const [prime, d] = [2n ** 255n - 19n, 37095705934669439343138083508754565189542113879843219016388785533085940283555n];
  const square = (fromBigEndian(reversed(hex)) % 2n ** 255n) ** 2n;
  const base = ((square + prime - 1n) * (d * square + 1n)) % prime;
  return [...(prime / 2n).toString(2)].reduce((power, bit) => (power * power * (bit === "1" ? base : 1n)) % prime, 1n) <= 1n;
}

async function derivedAddress(program, ...seeds) {
  need(lengthOf(program) === 32 && seeds.length < 16 && seeds.every((seed) => lengthOf(seed) <= 32));
  for (let bump = 255n; ; bump--) {
    const address = await hash(seeds.join("") + toBigEndian(bump, 1n) + program + textToHex("ProgramDerivedAddress"));
    if (!isOnCurve(address)) return address;
  }
}

// The parts that always run with this one. They are paid for at once, before any does.
function steps([kind, ...parts]) {
  const always = { if: [0, 1], and: [0, 1], or: [0, 1], each: [1, 2], fold: [3] }[kind] ?? [];
  return parts.slice(...always).reduce((sum, part) => sum + (Array.isArray(part) ? steps(part) : 0), 1);
}

// By name: a letter of KINDS for each argument, of which the last repeats, the function, and any further steps.
const CALLS = {
  "+": ["aa", (a, b) => need(kindOf(a) === kindOf(b) && (isInteger(a) || KINDS.s(a))) ?? (Array.isArray(a) ? a.concat(b) : a + b)],
  "-": ["i", (a, b) => a - b],
  "*": ["i", (a, b) => a * b],
  "//": ["i", (a, b) => need(a >= 0n && b > 0n, a) / b],
  "%": ["i", (a, b) => need(a >= 0n && b > 0n, a) % b],
  "**": ["i", (a, b) => need(BigInt(abs(a).toString(2).length - 1) * small(b) < MAX_BITS, a) ** b],
  "<<": ["i", (a, b) => a << small(b)],
  ">>": ["i", (a, b) => a >> small(b)],
  "&": ["i", (a, b) => a & b],
  "|": ["i", (a, b) => a | b],
  "^": ["i", (a, b) => a ^ b],
  "<": ["i", (a, b) => a < b],
  "<=": ["i", (a, b) => a <= b],
  ">": ["i", (a, b) => a > b],
  ">=": ["i", (a, b) => a >= b],
  not: ["a", (value) => !truthy(value)],
  "[]": ["a", item],
  "[:]": ["si", (whole, ...ends) => whole.slice(...ends.map((end) => Number(end) * (isBytes(whole) ? 2 : 1)))],
  sha256: ["b", (...parts) => hash(parts.join(""))],
  sha512: ["b", (...parts) => hash(parts.join(""), "SHA-512")],
  sha3_256: ["b", (...parts) => sha3_256(parts.join(""))],
  keccak256: ["b", (...parts) => keccak256(parts.join(""))],
  hmac_sha256: ["b", (key, ...parts) => hmac(key, parts.join(""))],
  hmac_sha512: ["b", (key, ...parts) => hmac(key, parts.join(""), "SHA-512")],
  from_le: ["b", (hex) => fromBigEndian(reversed(hex))],
  from_be: ["b", fromBigEndian],
  to_le: ["i", (whole, size) => reversed(toBigEndian(whole, size))],
  to_be: ["i", toBigEndian],
  text: ["a", (value) => (isBytes(value) ? value : textToHex(need(isInteger(value), String(value))))],
  number: ["bi", number],
  hex: ["b", textToHex],
  unhex: ["b", (text) => need(/^([0-9a-fA-F]{2})*$/.test(ascii(text)), ascii(text).toLowerCase())],
  base58: ["b", base58],
  unbase58: ["b", unbase58],
  derived_address: ["b", derivedAddress, 100],
  bytes: ["s", (whole) => integers(whole).map((each) => toBigEndian(need(each >= 0n, each), 1n)).join("")],
  join: ["s", (whole) => need(itemsOf(whole).every(isBytes), itemsOf(whole)).join("")],
  len: ["s", (whole) => BigInt(lengthOf(whole))],
  abs: ["i", abs],
  sum: ["s", (whole) => integers(whole).reduce((sum, each) => sum + each, 0n)],
  min: ["a", extreme((each, best) => each < best)],
  max: ["a", extreme((each, best) => each > best)],
  any: ["s", (whole) => itemsOf(whole).some(truthy)],
  all: ["s", (whole) => itemsOf(whole).every(truthy)],
  range: ["i", range],
  first: ["s", (whole) => item(whole, 0n)],
  sorted: ["s", sorted],
  reversed: ["s", reversed],
  swapped: ["s", swapped],
  taken: ["s", taken],
};

/** What Python's `literal` wrote. */
export function fromLiteral([kind, ...parts]) {
  if (kind === "record") return new Map(parts.map(([name, each]) => [name, fromLiteral(each)]));
  if (kind === "list") return parts.map(fromLiteral);
  if (kind === "unknown") return new Unknown(parts[0]);
  return kind === "int" ? BigInt(parts[0]) : (parts[0] ?? null);
}

function read(record, name) {
  if (!record.has(name)) throw new Unknown(name);
  if (record.get(name) instanceof Error) throw record.get(name);
  return record.get(name);
}

function held(error) {
  if (error instanceof Unknown || error instanceof Fault) return error;
  throw error;
}

export class Evaluator {
  constructor(steps = 10000) {
    this.left = Number(steps);
  }

  /** The value, or else the error, as a scope holds it. */
  attempt(tree, scope) {
    return this.value(tree, scope).catch(held);
  }

  async value(tree, scope) {
    this.spend(steps(tree));
    return this.walk(tree, scope);
  }

  async walk([kind, ...parts], scope) {
    const of = (tree, within = scope) => this.walk(tree, within);
    const all = async (trees) => {
      const values = [];
      for (const tree of trees) values.push(await of(tree));
      return values;
    };
    const items = (whole, body) => this.spend(lengthOf(need(KINDS.s(whole), whole)) * steps(body)) ?? itemsOf(whole);
    switch (kind) {
      case "name":
        return read(scope, parts[0]);
      case "field": {
        const record = await of(parts[1]);
        return read(need(record instanceof Map, record), parts[0]);
      }
      case "call":
        return this.call(parts[0], await all(parts.slice(1)));
      case "list":
        return all(parts);
      case "table":
        return new Map((await all(parts)).flatMap((each, at, values) => (at % 2 ? [] : [[tableKey(each), values[at + 1]]])));
      case "if":
        return this.value(parts[truthy(await of(parts[0])) ? 1 : 2], scope);
      case "and":
      case "or": {
        let value = await of(parts[0]);
        for (const tree of parts.slice(1)) if (truthy(value) === (kind === "and")) value = await this.value(tree, scope);
        return value;
      }
      case "seen": {
        const value = await of(parts[0]).catch(held);
        return BigInt(need(!(value instanceof Fault), value !== null && !(value instanceof Unknown)));
      }
      case "each": {
        const [inner, made] = [new Map(scope), []];
        for (const each of items(await of(parts[1]), parts[2])) made.push(...(await of(parts[2], inner.set(parts[0], each))));
        return this.charged(made);
      }
      case "fold": {
        const [soFar, name, body, source, start] = parts;
        const every = items(await of(source), body);
        const inner = new Map(scope).set(soFar, await of(start));
        for (const each of every) inner.set(soFar, await of(body, inner.set(name, each)));
        return inner.get(soFar);
      }
      default:
        return fromLiteral([kind, ...parts]);
    }
  }

  same(left, right, depth = 0) {
    this.spend(1);
    if (left === null || right === null) return left === right;
    need(kindOf(left) === kindOf(right) && !(left instanceof Map) && depth < MAX_DEPTH);
    if (!Array.isArray(left)) return left === right;
    return left.length === right.length && left.every((each, at) => this.same(each, right[at], depth + 1));
  }

  async call(name, given) {
    if (name === "==") return BigInt(this.same(...given));
    if (name === "in") return BigInt(need(Array.isArray(given[1]), given[1]).some((each) => this.same(given[0], each)));
    const [letters, run, further = 0] = CALLS[name];
    need(given.every((value, at) => KINDS[letters[Math.min(at, letters.length - 1)]](value)));
    if (["[]", "len", "first"].includes(name)) return run(...given);
    this.spend(further);
    // An operator pays only for its result.
    const result = await run(...(["+", "[:]", "not"].includes(name) ? given : given.map((each) => this.charged(each))));
    return typeof result === "boolean" ? BigInt(result) : this.charged(result);
  }

  charged(value) {
    if (isInteger(value)) return need(abs(value) >> MAX_BITS === 0n, value);
    if (KINDS.s(value)) this.spend(need(lengthOf(value) <= MAX_LENGTH, isBytes(value) ? value.length >> 6 : value.length));
    return value;
  }

  spend(steps) {
    need((this.left -= steps) >= 0);
  }
}

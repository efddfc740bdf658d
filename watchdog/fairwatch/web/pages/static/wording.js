// Word a step's values as the server words a check's: 2.32×, 22.4 SOL, a bust on tile 24.

const AMOUNTS = ["payout_mismatch", "refund_mismatch", "payment_mismatch"];
const MULTIPLIERS = ["multiplier_mismatch", "crash_point_mismatch"];

/** Return what was derived and what was declared. Unequal ones look unequal. */
export function wordStep({ check, derived, declared, said }, { texts, token }, language) {
  // From text, since a Number would round a large amount.
  const decimal = (units, places, least = 0) =>
    new Intl.NumberFormat(language, { useGrouping: "always", minimumFractionDigits: least, maximumFractionDigits: places })
      .format(`${units}e-${places}`)
      .replace("-", "−");

  function phrase(key, blanks) {
    const forms = texts[key].split("|");
    const form = String(blanks.n) === "1" ? forms[0] : forms.at(-1);
    return form.replace(/\{(\w+)\}/g, (_, name) => (name === "n" ? decimal(blanks.n, 0) : word(blanks[name])));
  }

  function word(value) {
    if (Array.isArray(value)) return value.map(word).join("; ");
    if (value?.key) return phrase(value.key, value.blanks);
    if (value?.bps) return `${decimal(value.bps, 4)}×`;
    if (value?.units === undefined) return String(value);
    return token ? `${decimal(value.units, token.decimals)}\u00a0${token.symbol}` : phrase("unit.base_units", { n: value.units });
  }

  if (said) return said.map(word);
  // A bound keeps its sign before the number.
  const both = (show) => [derived, declared].map((each) => each.replace(/-?\d+$/, show));
  if (AMOUNTS.includes(check)) return both((units) => word({ units }));
  if (!MULTIPLIERS.includes(check)) return [derived, declared];
  const short = both((bps) => `${decimal(BigInt(bps) / 100n, 2, 2)}×`);
  return short[0] === short[1] && derived !== declared ? both((bps) => `${decimal(bps, 4, 4)}×`) : short;
}

// Hold a round against its description's rules, as working.py and verdicts.py do.

import { Evaluator, Fault, Unknown, fromLiteral, truthy } from "../../expression.js";
import { skipped } from "../../toolkit.js";

const SIGNS = { at_most: "≤ ", at_least: "≥ " };
const show = (value, room = 2) =>
  Array.isArray(value) ? (room ? value.slice(0, 64).map((each) => show(each, room - 1)).join(", ") : "…") : String(value);

async function withValues(evaluator, values, outer) {
  const scope = new Map(outer);
  for (const [name, tree] of Object.entries(values)) scope.set(name, await evaluator.attempt(tree, scope));
  return scope;
}

/** Undefined if the rule does not apply. */
async function hold(evaluator, rule, scope, favour) {
  const value = (tree) => tree && evaluator.value(tree, scope);
  if (rule.when && !truthy(await value(rule.when))) return undefined;
  const [declared, expected, slack] = [await value(rule.declared), await value(rule.expected), await value(rule.tolerance)];
  const step = (held, derived, given) => ({ check: rule.check, derived, declared: given, status: held ? "passed" : "failed" });
  if (rule.relation === "holds") return step(truthy(expected), "", "");
  const shown = [(SIGNS[rule.relation] ?? "") + show(expected), show(declared)];
  // An amount that is off in the player's favour is no fault.
  const numeric = typeof favour === "number" && [expected, declared].every((each) => typeof each === "bigint");
  if (numeric && (declared - expected) * BigInt(favour) > 0n) return step(true, ...shown);
  if (rule.relation === "equals" && slack === null) return step(evaluator.same(expected, declared), ...shown);
  const allowed = truthy(slack) ? slack : 0n;
  if (![expected, declared, allowed].every((each) => typeof each === "bigint")) throw new Fault();
  const over = declared - expected;
  return step({ equals: over < 0n ? -over : over, at_most: over, at_least: -over }[rule.relation] <= allowed, ...shown);
}

export default async function* ({ own }) {
  if (!own || own.doubt === "tangled") return yield skipped("result_mismatch");
  const evaluator = new Evaluator(own.steps);
  const scope = await withValues(evaluator, own.values, fromLiteral(own.inputs));
  const [disputed, steps] = [new Set(), []];
  for (const rule of own.rules) {
    const tried = [];
    for (const item of rule.each ? fromLiteral(own.items[rule.each]) : [null]) {
      const inner = await withValues(evaluator, rule.values, rule.each ? new Map(scope).set("item", item) : scope);
      const step = await hold(evaluator, rule, inner, own.favours[rule.name]).catch((error) => {
        if (error instanceof Unknown) return own.excused.includes(error.message) ? undefined : skipped(rule.check);
        if (error instanceof Fault) return skipped(rule.check);
        throw error;
      });
      if (step) tried.push(step);
    }
    const step = ["failed", "not_run", "passed"].map((status) => tried.find((each) => each.status === status)).find(Boolean);
    if (step?.status === "failed") {
      const follows = rule.rests_on.some((name) => disputed.has(name));
      if (!follows) rule.derives.forEach((name) => disputed.add(name));
      // A rule that has not held on other rounds may be the description's mistake.
      if (follows || !own.confirmed.includes(rule.name)) step.status = "not_run";
    }
    if (step && !steps.some((each) => each.check === step.check && each.status === "failed")) steps.push(step);
  }
  yield* steps;
  if (own.doubt) yield skipped(own.doubt);
  else if (own.results.length && !steps.some((each) => own.results.includes(each.check))) yield skipped("result_mismatch");
}

// Judge a round by its game's own judge.js, from events' fields and the published terms alone.

import { skipped } from "./toolkit.js";

export async function judge({ game, alleged, ...round }) {
  const { default: checksOf } = await import(`./games/${game}/judge.js`);
  const steps = [];
  for await (const each of checksOf(round)) steps.push(each);
  // The server's word can only withhold a pass: what it alleges and we cannot see stays unchecked.
  steps.push(...alleged.filter((check) => !steps.some((each) => each.check === check)).map(skipped));
  const any = (status) => steps.some((each) => each.status === status);
  return { steps, status: any("failed") ? "failed" : any("not_run") ? "not_run" : "passed" };
}

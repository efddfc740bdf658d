// Judge a round by its game's own judge.js, from events' fields and the published terms alone.

import { skipped } from "./toolkit.js";

let failedLoads = 0;

export async function judge({ game, alleged, verdict, ...round }) {
  // A browser remembers that an address failed to load, so each new attempt needs its own.
  const { default: checksOf } = await import(`./games/${game}/judge.js${failedLoads ? `?${failedLoads}` : ""}`).catch(() => ({}));
  if (!checksOf) {
    failedLoads += 1;
    return { status: "not-loaded" };
  }
  const own = [];
  for await (const each of checksOf(round)) own.push(each);
  // The server's word can only withhold a pass. It may have seen more of a check than we can.
  const unproved = alleged.filter((check) => !own.some((each) => each.check === check && each.status === "failed"));
  const steps = [
    ...unproved.map((check) => ({ ...(own.find((each) => each.check === check && each.status === "not_run") ?? skipped(check)), alleged: true })),
    ...own.filter((each) => !unproved.includes(each.check)),
  ];
  const any = (status) => steps.some((each) => each.status === status);
  const cleared = steps.length > 0 && !any("not_run") && ["verified", "void"].includes(verdict);
  return { steps, status: any("failed") ? "failed" : cleared ? "passed" : "not_run" };
}

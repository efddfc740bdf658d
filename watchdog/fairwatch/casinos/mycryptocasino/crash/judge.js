import * as kit from "../../toolkit.js";

const DRAW_RANGE = 2n ** 32n;
const DEFAULT_EDGE_BPS = 150;
const EDGE_RUN_LENGTH = 5;
const EVERY_EDGE = [...Array(10000).keys()];

const ofKind = (events, kind) => events.filter((each) => each.kind === kind);

/** The round's crash point, as a function of the edge. */
export async function pointUnder({ slot_hash: slotHash, seed }) {
  const drawn = BigInt(`0x${(await kit.hash(slotHash + seed)).slice(0, 8)}`);
  const draw = drawn < DRAW_RANGE - 1000n ? drawn : DRAW_RANGE - 1000n;
  return (edgeBps) => {
    const point = ((kit.BPS - BigInt(edgeBps)) * DRAW_RANGE) / (DRAW_RANGE - draw);
    return point > kit.BPS ? point : kit.BPS;
  };
}

async function fittingEdges(close) {
  const point = await pointUnder(close);
  return EVERY_EDGE.filter((edge) => point(edge) === BigInt(close.point_bps));
}

/** No event carries the edge. A known one, or one that enough neighbours fit, may be our mistake. */
async function edgeMayHaveChanged(close, others, rules) {
  const own = await fittingEdges(close);
  if (rules.known_edges.some((edge) => own.includes(Number(edge)))) return true;
  if (own.length && others.some((events) => !events.length)) return true;
  const closes = others.flatMap((events) => ofKind(events, "finalize").slice(0, 1));
  const fits = [own, ...(await Promise.all(closes.map(fittingEdges)))];
  // Only a point above 1.00x pins an edge. Forced instant crashes never excuse each other.
  const pinned = fits.filter((edges) => edges.length === 1 && own.includes(edges[0])).flat();
  return pinned.some((edge) => fits.filter((edges) => edges.includes(edge)).length >= EDGE_RUN_LENGTH);
}

export default async function* ({ events, rules, others }) {
  const [[prepare], starts, closes] = ["prepare", "start", "finalize"].map((kind) => ofKind(events, kind));
  const [[start], [close]] = [starts, closes];
  yield kit.checkCommitment(prepare, close);
  const captured = starts.find((each) => each.slot_hash !== close.slot_hash) ?? start;
  yield start ? kit.step("entropy_mismatch", captured.slot_hash, close.slot_hash) : kit.skipped("entropy_mismatch");

  const edgeAt = ({ slot }) =>
    rules.edges.filter((edge) => BigInt(edge.from_slot) <= BigInt(slot)).pop()?.bps ?? DEFAULT_EDGE_BPS;
  const point = kit.either([close, prepare ?? close].map(edgeAt).map(await pointUnder(close)), close.point_bps);
  const doubtful = String(point) !== close.point_bps && (await edgeMayHaveChanged(close, others, rules));
  yield kit.step("crash_point_mismatch", point, close.point_bps, doubtful);

  const closed = (start ?? prepare) && kit.checkOrder(start ?? prepare, close);
  if (closed?.status === "failed") yield closed;
  else if (prepare && start) yield kit.checkOrder(prepare, start, 1n);
  yield kit.checkSingleClose(closes);
}

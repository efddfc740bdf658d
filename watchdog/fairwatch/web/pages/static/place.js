// Keep what the visitor is reading where it is on the screen, whatever changes above it.
// Not every browser anchors scrolling, and none does across a visit to another page.

const topOf = (element) => element.getBoundingClientRect().top;
const selectorOf = ({ id, dataset }) => (id ? `#${CSS.escape(id)}` : `[data-list] [data-key="${CSS.escape(dataset.key)}"]`);

/** Landmarks in view, best first, each with its height on the screen. The top of a page stays the top, where news comes. */
export function currentPlace() {
  const landmarks = scrollY > 0 ? ["[data-list] [data-key]", "main [id]", "main"].flatMap((each) => [...document.querySelectorAll(each)]) : [];
  const inView = landmarks.filter((each) => each.getBoundingClientRect().bottom > 0 && topOf(each) < innerHeight);
  return inView.map((each) => [selectorOf(each), topOf(each)]);
}

export function returnTo(place) {
  const [selector, top] = place.find(([each]) => document.querySelector(each)?.offsetHeight) ?? [];
  const drift = selector ? topOf(document.querySelector(selector)) - top : 0;
  // Scrolling by nothing would still stop a swipe.
  if (Math.abs(drift) >= 1) scrollBy(0, drift);
}

export function holdingStill(change) {
  const place = currentPlace();
  change();
  returnTo(place);
}

// Rows stay where the visitor saw them. Others are announced, and shown on request.

import { currentPlace, returnTo } from "./place.js";
import { fetchPage } from "./status.js";

// Rows that have left the first page are asked for this often, unless one of them is open.
const RECHECK_MS = 10000;

const pause = document.getElementById("pause");
const lists = () => [...document.querySelectorAll("[data-list]")];
/** By each list's id: the list as the server last had it. */
const latest = new Map();
let recheckedAt = 0;
let remembered;

function rowsOf(list) {
  return new Map([...(list?.querySelectorAll("[data-key]") ?? [])].map((row) => [row.dataset.key, row]));
}

/** Give a freshly fetched page the rows that are on show, each as it is now. */
export async function holdRows(page) {
  const pinned = await fetchPinned(page);
  for (const list of lists()) {
    const fresh = page.getElementById(list.id);
    if (!fresh || !rowsOf(list).size) continue;
    const held = list.cloneNode(true);
    const asked = pinned?.pin === list.dataset.pin ? pinned?.page.getElementById(list.id) : null;
    const current = new Map([...rowsOf(asked), ...rowsOf(fresh)]);
    announce(held, fresh);
    for (const [key, row] of rowsOf(held)) {
      if (current.has(key)) row.replaceWith(current.get(key).cloneNode(true));
      // A finding that we can no longer see may have been withdrawn.
      else if (asked || list.dataset.list === "findings" && !list.dataset.pin) row.classList.add("gone");
    }
    fresh.replaceWith(held);
    latest.set(list.id, fresh);
  }
}

async function fetchPinned(page) {
  const list = lists().find((each) => each.dataset.pin);
  const fresh = rowsOf(list && page.getElementById(list.id));
  const missing = [...rowsOf(list)].filter(([key, row]) => !fresh.has(key) && !row.matches(".gone"));
  const due = Date.now() > recheckedAt + RECHECK_MS || missing.some(([, row]) => row.querySelector(".pill.open"));
  if (!missing.length || !due) return;
  recheckedAt = Date.now();
  const { pin } = list.dataset;
  const fetched = await fetchPage(pin);
  return fetched && { pin, page: fetched };
}

function announce(held, fresh) {
  const [shown, keys] = [held, fresh].map((list) => [...rowsOf(list).keys()]);
  const lastShown = keys.findLastIndex((key) => shown.includes(key));
  // Those further down have only moved up from the next page.
  const arrived = keys.slice(0, lastShown < 0 ? undefined : lastShown).filter((key) => !shown.includes(key));
  const { counted, more, changed } = held.querySelector(".news button").dataset;
  const overflows = lastShown < 0 && (!fresh.dataset.pin || fresh.querySelector("[rel=next]"));
  const forms = (overflows ? more : counted).split("|");
  const words = forms.at(arrived.length === 1 ? 0 : -1).replace("{n}", arrived.length);
  say(held, arrived.length ? words : `${shown}` === `${keys}` ? "" : changed);
}

function say(list, words) {
  const [note, button, status] = list.querySelector(".news").children;
  button.textContent = words;
  button.hidden = !words;
  note.hidden = Boolean(words);
  // It holds no number, so that a screen reader says it once.
  status.textContent = words && status.dataset.said;
}

function showLatest(list) {
  const fresh = document.importNode(latest.get(list.id), true);
  list.replaceWith(fresh);
  fresh.tabIndex = -1;
  (fresh.querySelector("[data-key] a") ?? fresh).focus();
  remember();
}

/** Keep the rows, the place and the pause with this entry of the history, for when the visitor comes back. */
export function remember() {
  const shown = lists().map((list) => list.cloneNode(true));
  shown.forEach((list) => say(list, ""));
  const state = { paused: pause.getAttribute("aria-pressed"), place: currentPlace(), lists: shown.map((list) => list.outerHTML) };
  if (remembered !== (remembered = JSON.stringify(state))) history.replaceState(state, "");
}

export function restore() {
  const { state } = history;
  if (state?.lists && performance.getEntriesByType("navigation")[0]?.type === "back_forward") {
    pause.setAttribute("aria-pressed", state.paused);
    for (const html of state.lists) {
      const list = new DOMParser().parseFromString(html, "text/html").body.firstChild;
      document.getElementById(list.id)?.replaceWith(list);
    }
  }
  // The browser would go back to the same number of pixels, in a page that may have grown.
  history.scrollRestoration = "manual";
  returnTo(state?.place ?? []);
  remember();
  addEventListener("pageshow", ({ persisted }) => persisted && returnTo(history.state.place));
  addEventListener("popstate", ({ state }) => state && (state.place?.length ? returnTo(state.place) : scrollTo(0, 0)));
  for (const name of ["scrollend", "click", "submit", "pagehide"]) addEventListener(name, remember);
}

document.addEventListener("click", ({ target }) => {
  const list = target.closest(".news button")?.closest("[data-list]");
  if (list) showLatest(list);
});
// A page that the browser kept whole comes back with whatever was chosen last.
addEventListener("pageshow", ({ persisted }) => persisted && document.getElementById("filters")?.reset());

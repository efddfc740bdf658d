// Say whether the page is current: in its banner, its title, its icon and its headline.

import { holdingStill } from "./place.js";

const PATIENCE_MS = 8000;

const root = document.documentElement;
const audit = document.getElementById("audit");
const banner = audit.querySelector(".stopped");
const icon = document.querySelector("link[rel=icon]");
// Fetched now, because it is wanted when the server is gone.
const staleIcon = Object.assign(new Image(), { src: audit.dataset.staleIcon });
let titles = titlesOf(document, banner.hidden);
let failures = 0;

function titlesOf(page, current) {
  const { plain } = page.querySelector("title").dataset;
  return { plain, current: current ? page.title : plain };
}

/** Return the page as the server has it now, or nothing if the server does not answer. */
export async function fetchPage(address = location.href) {
  try {
    // Not stored, or Back would bring this copy in place of the one that the visitor saw.
    const response = await fetch(address, { headers: { Accept: "text/html" }, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const { refresh, watch } = page.documentElement.dataset;
    if (!refresh && !(watch && response.ok)) throw new Error(`status ${response.status}`);
    // What a search was waiting for has come, and its page has scripts and styles of its own.
    if (response.redirected && address === location.href) return location.replace(response.url);
    const fresh = page.querySelector("#audit .stopped");
    holdingStill(() => {
      if (!banner.isEqualNode(fresh)) banner.replaceChildren(...fresh.cloneNode(true).childNodes);
      banner.hidden = fresh.hidden;
    });
    if (address === location.href) titles = titlesOf(page, fresh.hidden);
    failures = 0;
    return page;
  } catch (error) {
    // One refusal may be a restart. A server that hangs has had its time already.
    failures += error.name === "TimeoutError" ? 2 : 1;
  }
}

/** What is no longer known to be current loses its green, its tick and its reassuring words. */
export function showStatus(paused = false) {
  const state = failures > 1 ? "lost" : paused ? "paused" : banner.hidden ? "live" : "stale";
  root.dataset.live = state;
  const title = state === "live" ? titles.current : `${audit.dataset[state]} · ${titles.plain}`;
  if (document.title !== title) document.title = title;
  const picture = state === "live" ? audit.dataset.currentIcon : staleIcon.getAttribute("src");
  if (icon.getAttribute("href") !== picture) icon.setAttribute("href", picture);
  if (state !== "lost") return;
  for (const each of document.querySelectorAll("[data-if-lost]")) {
    if (each.textContent !== each.dataset.ifLost) each.textContent = each.dataset.ifLost;
  }
  const headline = document.querySelector("h1[data-if-lost]")?.closest(".headline");
  if (!headline) return;
  headline.className = "headline stale";
  headline.dataset.state = "stale";
  headline.querySelector(".emblem use").setAttribute("href", "#clock");
}

/** A first failure is checked at once. A tab in the background still keeps its title true. */
export function nextWait(interval) {
  if (failures === 1) return Math.min(interval, 1000);
  return Math.max(interval, document.hidden ? 15000 : Math.min(500 * 2 ** failures, 10000) * Boolean(failures));
}

// A page that does not update itself asks another, and so never sends what was typed into it.
async function watch(interval) {
  await new Promise((resolve) => setTimeout(resolve, nextWait(interval)));
  await fetchPage(audit.dataset.source);
  holdingStill(showStatus);
  watch(interval);
}

if (root.dataset.watch) watch(1000 * Number(root.dataset.watch));

// Keep the page current by fetching it again and changing only what differs.

import { holdRows, remember, restore } from "./lists.js";
import { holdingStill } from "./place.js";
import { fetchPage, nextWait, showStatus } from "./status.js";

const root = document.documentElement;
const pause = document.getElementById("pause");
const interval = 1000 * Number(root.dataset.refresh);
let timer;

function mirror(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.nodeName === "TEMPLATE") {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-keep")) {
    // What the visitor did in it rests on its attributes, and is true no longer than they are.
    if (changedAttributes(old, fresh).length) old.replaceWith(fresh);
  } else if (!old.isEqualNode(fresh)) {
    for (const name of changedAttributes(old, fresh)) {
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    mirrorChildren(old, fresh);
  }
}

function changedAttributes(old, fresh) {
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  return [...names].filter((name) => name !== "open" && old.getAttribute(name) !== fresh.getAttribute(name));
}

/** A child with an id keeps its focus and what was typed in it, whatever comes or goes before it. */
function mirrorChildren(old, fresh) {
  const ids = new Set([...fresh.children].map((each) => each.id));
  [...old.children].filter(({ id }) => id && !ids.has(id)).forEach((each) => each.remove());
  const olds = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    const at = child.id ? olds.findIndex((each) => each.id === child.id) : 0;
    olds.splice(0, at).forEach((each) => each.remove());
    if (olds.length && (olds[0].id || "") === (child.id || "")) mirror(olds.shift(), child);
    else old.insertBefore(child, olds[0] ?? null);
  }
  olds.forEach((each) => each.remove());
}

async function update() {
  const page = await fetchPage();
  if (!page) return;
  await holdRows(page);
  holdingStill(() => mirror(document.querySelector("main"), page.querySelector("main")));
  document.dispatchEvent(new Event("updated"));
}

async function tick() {
  const paused = pause.getAttribute("aria-pressed") === "true";
  if (!paused) await update();
  holdingStill(() => showStatus(paused));
  remember();
  wake(nextWait(interval));
}

function wake(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(tick, milliseconds);
}

root.classList.add("scripted");
if (interval) {
  restore();
  holdingStill(() => showStatus(pause.getAttribute("aria-pressed") === "true"));
  pause.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", pause.getAttribute("aria-pressed") !== "true");
    wake(0);
  });
  document.addEventListener("visibilitychange", () => wake(0));
  wake(interval);
}

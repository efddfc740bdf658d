// Keep the page current by fetching it again and changing only what differs.

import { fetchPage, nextWait, showStatus } from "./status.js";

const root = document.documentElement;
const pause = document.getElementById("pause");
const interval = 1000 * Number(root.dataset.refresh);
let timer;

function mirror(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || old.nodeName === "TEMPLATE") {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh) && !isHeld(old)) {
    mirrorAttributes(old, fresh);
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, at) => (olds[at] ? mirror(olds[at], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

function mirrorAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/** A list stands still under the pointer or the keyboard, so that a link stays where it was. */
function isHeld(element) {
  const inUse = matchMedia("(hover: hover)").matches ? "a:hover, :focus-visible" : ":focus-visible";
  return (
    element.hasAttribute("data-keep") ||
    (element.hasAttribute("data-hold") && element.querySelector(inUse))
  );
}

async function update() {
  const page = await fetchPage();
  if (page) mirror(document.querySelector("main"), page.querySelector("main"));
}

async function tick() {
  const paused = pause.getAttribute("aria-pressed") === "true";
  if (!paused) await update();
  showStatus(paused);
  wake(nextWait(interval));
}

function wake(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(tick, milliseconds);
}

root.classList.add("scripted");
if (interval) {
  showStatus();
  pause.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", pause.getAttribute("aria-pressed") !== "true");
    wake(0);
  });
  document.addEventListener("visibilitychange", () => wake(0));
  wake(interval);
}

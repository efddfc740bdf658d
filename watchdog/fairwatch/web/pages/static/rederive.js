// The button that re-derives a round. All wording comes from the page, in its language.

import { judge } from "./judge.js";

function copy(panel, name) {
  return panel.querySelector(`template[data-name="${name}"]`).content.cloneNode(true);
}

function row(panel, names, { check, status, derived, declared }) {
  const item = copy(panel, `step-${status}`);
  item.querySelector("[data-check]").textContent = names[check];
  item.querySelector("[data-derived]").textContent = derived;
  item.querySelector("[data-declared]").textContent = declared;
  if (!derived && !declared) item.querySelector("dl").remove();
  return item;
}

async function rederive(panel) {
  const result = panel.querySelector("[data-keep]");
  const round = JSON.parse(panel.dataset.round);
  if (!globalThis.crypto?.subtle) return result.replaceChildren(copy(panel, "no-crypto"));
  const { steps, status } = (round && (await judge(round).catch(console.error))) ?? {};
  if (!steps) return result.replaceChildren(copy(panel, "no-game"));
  const names = JSON.parse(panel.dataset.names);
  const outcome = copy(panel, status);
  steps.sort((one, other) => (other.status === "failed") - (one.status === "failed"));
  outcome.querySelector("ul").append(...steps.map((step) => row(panel, names, step)));
  result.replaceChildren(outcome);
}

// On the document, because a live update adds the button when an open round closes.
document.addEventListener("click", ({ target }) => {
  const panel = target.closest("#rederive button")?.closest("#rederive");
  if (panel) rederive(panel);
});

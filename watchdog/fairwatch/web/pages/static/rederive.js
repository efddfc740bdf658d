// The button that re-derives a round. All wording comes from the page, in its language.

import { judge } from "./judge.js";
import { skipped } from "./toolkit.js";
import { wordStep } from "./wording.js";

function copy(panel, name) {
  return panel.querySelector(`template[data-name="${name}"]`).content.cloneNode(true);
}

function row(panel, words, step) {
  const item = copy(panel, `step-${step.status}`);
  const [derived, declared] = wordStep(step, words, document.documentElement.lang);
  item.querySelector("[data-check]").textContent = words.names[step.check] ?? words.texts[`step.${step.check}`] ?? step.check;
  if (!step.alleged) item.querySelector("[data-alleged]").remove();
  item.querySelector("[data-derived]").textContent = derived;
  item.querySelector("[data-declared]").textContent = declared;
  if (!derived && !declared) item.querySelector("dl").remove();
  return item;
}

async function rederive(panel) {
  const result = panel.querySelector("[role=status]");
  const round = JSON.parse(panel.dataset.round);
  if (!globalThis.crypto?.subtle) return result.replaceChildren(copy(panel, "no-crypto"));
  const { steps, status = "no-game" } = (round && (await judge(round).catch(console.error))) ?? {};
  if (!steps) return result.replaceChildren(copy(panel, status));
  const words = JSON.parse(panel.dataset.words);
  const beyond = [...new Set(words.audited), ...("picks" in panel.dataset ? ["picks"] : [])];
  steps.push(...beyond.filter((check) => !steps.some((each) => each.check === check)).map(skipped));
  const outcome = copy(panel, status);
  for (const group of outcome.querySelectorAll("[data-group]")) {
    const own = steps.filter((each) => each.status === group.dataset.group.replace("unseen", "not_run"));
    group.querySelector("ul").append(...own.map((step) => row(panel, words, step)));
    if (!own.length) group.remove();
  }
  result.replaceChildren(outcome);
}

// On the document, because a live update adds the button when an open round closes.
document.addEventListener("click", ({ target }) => {
  const panel = target.closest("#rederive button")?.closest("#rederive");
  if (panel) rederive(panel);
});

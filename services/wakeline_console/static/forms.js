// Sends a form without leaving the page, so that a refusal loses nothing that was typed.

import { ask, elementsOf } from "./requests.js";

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.matches(".composer") && !form.ariaBusy) renewInputId(form);
  const fields = [...new FormData(form, event.submitter)];
  const address = form.getAttribute("action");
  event.preventDefault();
  if (form.method === "get") {
    const query = new URLSearchParams(fields.filter(([, value]) => value)).toString();
    return location.assign(query ? `${address}?${query}` : address);
  }
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const body = new URLSearchParams(fields);
  const answer = await ask(address, { part: "part", busy: form, place: form, method: "POST", body });
  if (!answer) return;
  const panel = form.closest("[data-replaced-by-answer]");
  if (panel) return replace(panel, answer.html, event.submitter);
  const next = new URL(answer.response.headers.get("X-Location") ?? location.href, location.href);
  if (next.pathname === location.pathname && document.querySelector("[data-conversation]")) return stay(form, body);
  // Its ids are spent. It must not be sent again while the next page loads.
  form.ariaBusy = "true";
  form.reset();
  if (next.pathname + next.search === location.pathname + location.search) location.reload();
  else location.assign(next);
});

// The prompt that was last sent, until the console has accepted it.
let unconfirmed = null;

/** Only a repeat keeps a prompt's id. If its answer was lost, the id is spent, and any other text would be refused. */
function renewInputId({ elements: { prompt, input_id: id } }) {
  if (prompt.value === unconfirmed) return;
  unconfirmed = prompt.value;
  id.value = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Puts a form's answer in the place of its panel, so that the page keeps what was loaded or unfolded. */
function replace(panel, html, submitter) {
  const fresh = elementsOf(html).firstElementChild;
  panel.replaceWith(fresh);
  fresh.querySelector(`[data-focus-key="${submitter?.dataset.focusKey}"]`)?.focus({ preventScroll: true });
}

/** An execution's page shows a form's effect through its live updates. Loading it again would lose the draft. */
function stay(form, sent) {
  const prompt = document.getElementById("prompt");
  if (form === prompt.form) {
    // The visitor may have typed on while the prompt was sent.
    const text = sent.get("prompt");
    if (prompt.value.startsWith(text)) prompt.value = prompt.value.slice(text.length);
    unconfirmed = null;
    scrollTo({ top: document.documentElement.scrollHeight });
  }
  prompt.focus({ preventScroll: true });
}

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.requestSubmit();
});

// A page that the browser kept for its Back button still has the ids that its form has spent.
addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector("form[aria-busy]")) location.reload();
});

// Loads a page in parts: more rows or text, another step's pane, and news of what is still going on.

import { ask, elementsOf } from "./requests.js";

const POLL_MS = 3000;

const main = document.querySelector("main");
// Once the visitor has unfolded, loaded or typed something, a fresh copy of the page would lose it.
let isUntouched = true;

const whenSeen = new IntersectionObserver((seen) => {
  for (const { target, isIntersecting } of seen) {
    if (!isIntersecting) continue;
    whenSeen.unobserve(target);
    loadMore(target);
  }
});

function watchLinks() {
  for (const link of main.querySelectorAll("[data-when-seen]")) {
    delete link.dataset.whenSeen;
    whenSeen.observe(link);
  }
}

async function loadMore(link) {
  if (link.ariaBusy) return;
  isUntouched = false;
  const place = link.closest(".more");
  const answer = await ask(link.href, { part: "part", busy: link, place });
  if (!answer) return;
  const part = elementsOf(answer.html);
  const next = document.activeElement === link && part.querySelector("[data-row], [data-more]");
  // The next part of a long text goes into the box that holds the earlier parts.
  const [box, more] = [place.previousElementSibling, part.firstElementChild];
  if (box?.matches("pre.plain") && more?.matches("pre.plain")) {
    box.append(...more.childNodes);
    more.remove();
  }
  place.replaceWith(part);
  if (next) next.focus({ preventScroll: true });
}

let latestPane;

async function loadPane(address, pane) {
  latestPane = address;
  const answer = await ask(address, { part: "pane", busy: pane, place: document.createElement("div") });
  if (latestPane !== address) return;
  // As a page of its own, a refusal comes with its advice.
  if (!answer) return location.assign(address);
  const hadFocus = pane.contains(document.activeElement);
  pane.replaceChildren(elementsOf(answer.html));
  if (location.href !== address) history.pushState(null, "", address);
  document.title = document.title.replace(/^.*? · /, () => `${pane.querySelector("h1").textContent} · `);
  for (const row of main.querySelectorAll(".what")) {
    row.ariaCurrent = `${location.pathname}/`.startsWith(`${row.pathname}/`) ? "true" : null;
  }
  if (hadFocus) pane.focus({ preventScroll: true });
  if (pane.getBoundingClientRect().top < 0) main.scrollIntoView();
}

async function poll() {
  const isInUse = () => !isUntouched || !getSelection().isCollapsed || main.querySelector(":focus-visible, [aria-busy], .refusal");
  if (!document.hidden && !isInUse()) {
    const response = await fetch(location.href).catch(() => null);
    const fresh = response?.ok && elementsOf(await response.text()).querySelector("main");
    if (fresh && !isInUse() && fresh.innerHTML !== main.innerHTML) main.replaceChildren(...fresh.childNodes);
  }
  if (main.querySelector("[data-poll]")) setTimeout(poll, POLL_MS);
}

main.addEventListener("click", (event) => {
  if (event.target.closest("summary")) isUntouched = false;
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const pane = document.getElementById("pane");
  if ("more" in link.dataset) loadMore(link);
  else if ("pane" in link.dataset && pane) loadPane(link.href, pane);
  else return;
  event.preventDefault();
});
main.addEventListener(
  "scroll",
  ({ target: box }) => {
    const link = box.matches("pre.plain") && box.nextElementSibling?.querySelector(":scope.more:not(:has(.refusal)) > [data-more]");
    if (link && box.scrollHeight - box.scrollTop < 3 * box.clientHeight) loadMore(link);
  },
  // A scroll event does not bubble.
  { capture: true },
);
main.addEventListener("input", () => (isUntouched = false));
addEventListener("popstate", () => {
  const pane = document.getElementById("pane");
  if (pane) loadPane(location.href, pane);
});

new MutationObserver(watchLinks).observe(main, { childList: true, subtree: true });
watchLinks();
if (main.querySelector("[data-poll]")) setTimeout(poll, POLL_MS);
const [steps, current] = [".slim", ".what[aria-current]"].map((selector) => main.querySelector(selector));
if (current) steps.scrollTop = current.parentElement.offsetTop - steps.clientHeight / 2;

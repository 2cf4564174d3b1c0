// Follows a session or an execution. `web/live_updates.py` sends the changes.

import { elementsOf } from "./requests.js";

const RETRY_MS = 2000;
const NEAR_THE_END_PX = 160;

const log = document.querySelector("[data-live]");
const pulse = document.querySelector("[data-pulse]");
let after = log?.dataset.after;
let source;
let retry;
let isOver = false;

const changes = {
  put({ content }) {
    for (const element of [...elementsOf(content).children]) {
      const old = document.getElementById(element.id);
      if (!old) log.append(element);
      else if (old.outerHTML !== element.outerHTML) old.replaceWith(element);
    }
  },
  append_text: ({ content, target }) => document.getElementById(target)?.append(content),
  withdraw({ target }) {
    for (const element of log.querySelectorAll(`[data-message="${CSS.escape(target)}"]`)) element.classList.add("withdrawn");
  },
  reload: () => (finish(""), location.reload()),
  end: () => finish(""),
  fail: ({ content }) => finish(content),
};

function say(state, text) {
  pulse.dataset.state = state;
  if (pulse.textContent !== text) pulse.textContent = text;
}

function disconnect() {
  clearTimeout(retry);
  source?.close();
}

function finish(reason) {
  isOver = true;
  disconnect();
  say("over", reason);
}

// Measured once a frame, because a replay brings thousands of changes and each measurement lays the page out.
let isScrollPlanned = false;

function keepToTheEnd() {
  if (isScrollPlanned) return;
  isScrollPlanned = true;
  const page = document.documentElement;
  const wasAtTheEnd = page.scrollHeight - page.scrollTop - page.clientHeight < NEAR_THE_END_PX;
  requestAnimationFrame(() => {
    isScrollPlanned = false;
    if (wasAtTheEnd) page.scrollTop = page.scrollHeight;
  });
}

function connect() {
  disconnect();
  // A browser allows six connections to a host, and tabs that nobody looks at must not use them up.
  if (isOver || document.hidden) return;
  source = new EventSource(`${log.dataset.live}?${new URLSearchParams({ after })}`);
  source.onmessage = ({ data }) => {
    const change = JSON.parse(data);
    say("live", "Live");
    if (change.content) keepToTheEnd();
    changes[change.do](change);
    after = change.resume || after;
  };
  // The browser's own retry would begin again at the first address, and not where we have got to.
  source.onerror = () => {
    disconnect();
    say("waiting", "Reconnecting…");
    retry = setTimeout(connect, RETRY_MS);
  };
}

if (log) {
  say("waiting", "Connecting…");
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", disconnect);
  connect();
}

// A place on the page that is loading, filled, empty or failed.

import { button, fill, h } from "./dom.js";

const TITLES = { 400: "That cannot be asked", 404: "Not found", 503: "No connection", 504: "That took too long" };
// Quick answers replace the old content with no spinner between them.
const PATIENCE_MS = 200;

export const empty = (title, ...advice) => h(".state", h("strong", title), advice.length > 0 && h("p", advice));

function failed(error, retry) {
  const lasting = error.status === 400 || error.status === 404;
  const title = h("strong", TITLES[error.status] ?? "Something went wrong");
  return h(
    ".state.error",
    { role: "alert" },
    title,
    h("p", error.message),
    !lasting && button(".small", "Try again", retry, { "data-key": "retry" }),
  );
}

/** An element with `load(key, make)`, which shows what `make` resolves to, unless it shows that key already. */
export function slot(waiting = "Loading\u2026") {
  const element = h(".slot");
  let shown, done;
  let latest = 0;

  async function show(make) {
    const mine = ++latest;
    const put = (content) => mine === latest && fill(element, content);
    element.ariaBusy = "true";
    const spinner = setTimeout(() => put(h(".state.loading", { role: "status" }, waiting)), PATIENCE_MS);
    try {
      put(await make());
    } catch (error) {
      if (!error.status) console.error(error);
      put(failed(error, () => show(make)));
    }
    clearTimeout(spinner);
    if (mine === latest) element.ariaBusy = "false";
  }

  element.load = (key, make) => {
    if (JSON.stringify(key) !== shown) [shown, done] = [JSON.stringify(key), show(make)];
    return done;
  };
  element.loaded = () => done;
  return element;
}

/** Repeats an action while the element is on the page and the page is in sight. */
export function every(seconds, element, action) {
  setTimeout(async () => {
    if (!element.isConnected) return;
    if (!document.hidden) await action();
    every(seconds, element, action);
  }, 1000 * seconds);
}

/** A slot that loads once. */
export function later(make, waiting) {
  const element = slot(waiting);
  element.load(0, make);
  return element;
}

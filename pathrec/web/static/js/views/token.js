// Asking for the token. It is kept for this tab only, and never goes into an address.

import { hasToken, keepToken } from "../api.js";
import { h } from "../dom.js";

export function tokenForm() {
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    keepToken(input.value.trim());
    location.reload();
  }
  requestAnimationFrame(() => input.focus());
  return h(
    "form.card.narrow",
    { onsubmit },
    h("h1", "This server needs its token"),
    h("p.soft", "It is the value of PATHREC_TOKEN with which the server was started."),
    hasToken() && h("p.complaint", { role: "alert" }, "That token was not accepted."),
    h("label", "Token", input),
    h("button.primary", "Open"),
  );
}

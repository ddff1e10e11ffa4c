// A Cytoscape drawing that lives as long as its element is on the page, and is laid out again when that is resized.

import cytoscape from "../vendor/cytoscape-3.35.1.js";
import { h } from "./dom.js";

const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const darkness = matchMedia("(prefers-color-scheme: dark)");

class GraphView extends HTMLElement {
  #resizing = new ResizeObserver(() => this.#arrange());
  #restyle = () => this.cy.style(this.drawing.style(token));

  connectedCallback() {
    // Laid out in pixels, with no zoom: text keeps its size, and the wheel scrolls the page.
    const fixed = { userZoomingEnabled: false, userPanningEnabled: false, boxSelectionEnabled: false };
    const { elements, ready } = this.drawing;
    this.cy = cytoscape({
      container: this,
      elements,
      layout: { name: "null" },
      autounselectify: true,
      pixelRatio: 2,
      ...fixed,
    });
    this.#restyle();
    this.#arrange();
    this.#resizing.observe(this);
    darkness.addEventListener("change", this.#restyle);
    ready?.(this.cy);
  }

  disconnectedCallback() {
    darkness.removeEventListener("change", this.#restyle);
    this.#resizing.disconnect();
    this.cy.destroy();
  }

  #arrange() {
    this.cy.resize();
    this.drawing.arrange(this.cy, this.clientWidth, this.clientHeight);
  }
}
customElements.define("graph-view", GraphView);

/** `drawing` has `elements`, `style(token)`, `arrange(cy, width, height)` and perhaps `ready(cy)`. */
export function graph(className, label, drawing) {
  return Object.assign(h(`graph-view.${className}`, { role: "img", "aria-label": label }), { drawing });
}

/** The middle of the `index`th of `count` equal parts of a length. */
export const spaced = (index, count, length) => ((index + 0.5) / count) * length;

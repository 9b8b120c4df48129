// Pieces that several views use.

/** @import { Child } from "./dom.js" */
/** @import { Query } from "./api.js" */
/** @import { Identity } from "api" */

import { queryString } from "./api.js";
import { h, part } from "./dom.js";
import { since } from "./format.js";
import { describeError } from "./live.js";

/**
 * What a view is given.
 * @typedef {object} Place
 * @property {HTMLElement} root empty, and the view's own
 * @property {Record<string, string | undefined>} params from the address
 * @property {Identity} identity
 * @property {AbortSignal} signal aborts when the reader leaves
 */

const JUST_NOW_MS = 10_000;
const TOAST_MS = 6000;
let toastTimer = 0;

/**
 * An address within the page. Whatever the parameters hold, it starts with `#`.
 * @param {string} view
 * @param {Query} [params]
 */
export const link = (view, params = {}) => `#${view}${queryString(params)}`;

/** @param {string} text */
export function toast(text) {
  part("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => (part("toast").textContent = ""), TOAST_MS);
}

/**
 * A button whose failure is shown, and which ignores a second press while it works.
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [kind] a class
 */
export function button(label, act, kind) {
  const onclick = async (/** @type {Event} */ event) => {
    const pressed = /** @type {HTMLElement} */ (event.currentTarget);
    if (pressed.ariaBusy) return;
    pressed.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(describeError(error));
    }
    pressed.ariaBusy = null;
  };
  // The key keeps a live update from turning a focused button into another.
  return h("button", { type: "button", class: kind, "data-key": label, onclick }, label);
}

/**
 * @param {string} label
 * @param {string} tone busy, good, warn, bad or idle
 */
export const badge = (label, tone) => h("span", { class: `badge ${tone}` }, label);

/** @param {string} instant */
export function ago(instant) {
  const words = Date.now() - Date.parse(instant) < JUST_NOW_MS ? "just now" : `${since(instant)} ago`;
  return h("time", { datetime: instant, title: new Date(instant).toLocaleString() }, words);
}

/**
 * Sets a message's `quotation` as code. With more backticks than two, the quotation may hold some, so all stay.
 * @param {string} message
 */
export function withCode(message) {
  const parts = message.split("`");
  return parts.length === 3 ? h("span", {}, parts[0], h("code", { class: "quoted" }, parts[1]), parts[2]) : message;
}

/**
 * @param {string} title
 * @param {Child} aside beside the title
 * @param {...Child} body
 */
export function card(title, aside, ...body) {
  const head = h("header", {}, h("h2", {}, title), h("div", { class: "aside" }, aside));
  return h("section", { class: "card", "data-key": title, "aria-label": title }, head, ...body);
}

/** @param {...Child} text */
export const empty = (...text) => h("p", { class: "empty" }, ...text);

/** @param {[string, string][]} figures a label and a value each */
export function tiles(figures) {
  const tile = (/** @type {[string, string]} */ [label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/**
 * @param {string[]} head titles; one that starts with `#` heads a column of figures
 * @param {Child[][]} rows
 */
export function table(head, rows) {
  const kind = (/** @type {number} */ column) => ({ class: head[column]?.startsWith("#") && "figure" });
  const titles = head.map((title, column) => h("th", { scope: "col", ...kind(column) }, title.replace(/^#/, "")));
  const lines = rows.map((row) => h("tr", {}, ...row.map((cell, column) => h("td", kind(column), cell))));
  const grid = h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines));
  return h("div", { class: "scroll", tabindex: 0 }, grid);
}

/**
 * A row of a list of goals or loops. Each cell has a main line and a smaller one.
 * @param {string} key
 * @param {string} href
 * @param {HTMLElement} state
 * @param {Record<"what" | "why" | "when", [Child, Child]>} cells
 */
export function listRow(key, href, state, cells) {
  const columns = Object.entries(cells).map(([kind, [main, minor]]) =>
    h("span", { class: kind }, h("span", {}, main), h("small", {}, minor)),
  );
  return h("li", { "data-key": key }, h("a", { href }, state, columns));
}

/**
 * One choice among a few, as links.
 * @param {string} label
 * @param {{href: string, current: boolean, content: Child}[]} choices
 */
export function segments(label, choices) {
  const links = choices.map(({ href, current, content }) =>
    h("a", { href, "aria-current": current && "true" }, content),
  );
  return h("nav", { class: "segments", "aria-label": label }, links);
}

/**
 * Links to the first and the next page of a list. The browser's Back gives the one before.
 * @param {string} view
 * @param {Query} params
 * @param {string | null | undefined} next
 */
export function pager(view, params, next) {
  const to = (/** @type {string} */ label, /** @type {string | null} */ cursor) =>
    h("a", { class: "button", "data-key": label, href: link(view, { ...params, cursor }) }, label);
  const links = [params.cursor ? to("First page", null) : null, next ? to("Next page", next) : null];
  return links.some(Boolean) && h("nav", { class: "pager", "aria-label": "Pages" }, links);
}

/**
 * Opens a modal dialog. With `submit` it is a form, which stays open and says why if that throws.
 * @param {string} title
 * @param {Child} body
 * @param {{label: string, act: () => Promise<unknown>}} [submit]
 */
export function dialog(title, body, submit) {
  const failure = h("p", { class: "failure", role: "alert" });
  const close = () => {
    modal.close();
  };
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit?.act().then(close, (/** @type {unknown} */ error) => (failure.textContent = describeError(error)));
  };
  const buttons = [
    button(submit ? "Cancel" : "Close", close),
    submit && h("button", { class: "primary" }, submit.label),
  ];
  const parts = [h("h2", {}, title), h("div", { class: "body" }, body), h("footer", {}, failure, buttons)];
  const modal = h("dialog", { "aria-label": title }, h("form", { onsubmit }, parts));
  modal.addEventListener("close", () => {
    modal.remove();
  });
  document.body.append(modal);
  modal.showModal();
}

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

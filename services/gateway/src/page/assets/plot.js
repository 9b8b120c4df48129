// Stacked columns over time.

import { h } from "./dom.js";
import { card } from "./widgets.js";

/**
 * A round top for the axis, whose half is round too.
 * @param {number} highest
 */
function ceiling(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(highest || 2));
  return magnitude * ([2, 4, 6, 8].find((step) => step * magnitude >= (highest || 2)) ?? 10);
}

/**
 * @param {string} title
 * @param {string[]} series the names of what is stacked, from the bottom
 * @param {{label: string, values: number[]}[]} columns
 * @param {(value: number) => string} format
 */
export function plot(title, series, columns, format) {
  const highest = Math.max(0, ...columns.map(({ values }) => values.reduce((sum, value) => sum + value, 0)));
  const top = ceiling(highest);
  const bars = columns.map(({ label, values }) => {
    const told = values.map((value, index) => `${series[index] ?? ""} ${format(value)}`).join(", ");
    const parts = values.map((value) => h("i", { style: `height: ${String((100 * value) / top)}%` }));
    return h("div", { title: label && `${label}: ${told}` }, parts);
  });
  const labels = [columns[0], columns.at(-1)].map((column) => h("span", {}, column?.label));
  const legend = series.length > 1 && h("span", { class: "legend" }, ...series.map((name) => h("span", {}, name)));
  const figure = h(
    "div",
    { class: "plot", role: "img", "aria-label": `${title}; the highest is ${format(highest)}` },
    h("div", { class: "ticks" }, ...[top, top / 2, 0].map((tick) => h("span", {}, format(tick)))),
    h("div", { class: "columns" }, bars),
    h("div", { class: "ends" }, labels),
  );
  return card(title, legend, figure);
}

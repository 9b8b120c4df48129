// What was spent, by day and by model.

/** @import { UsageReport, UsageRow } from "api" */
/** @import { Place } from "./widgets.js" */

import { read } from "./api.js";
import { draw, h } from "./dom.js";
import { compact, money, whole } from "./format.js";
import { keepFresh } from "./live.js";
import { plot } from "./plot.js";
import { card, empty, link, segments, table, tiles } from "./widgets.js";

const RANGES = [7, 30, 90];
const DAY_MS = 86_400_000;
const SOURCES = { agent: "Agent", "goal-verify": "Verifier" };

/**
 * @param {UsageRow[]} rows
 * @param {(row: UsageRow) => number} measure
 */
const sum = (rows, measure) => rows.reduce((total, row) => total + measure(row), 0);

/** @param {Place} place */
export function showUsage({ root, params: { tenant, days: asked }, identity, signal }) {
  const length = RANGES.find((range) => String(range) === asked) ?? 30;
  const ranges = RANGES.map((days) => ({
    href: link("usage", { tenant, days }),
    current: days === length,
    content: `${String(days)} days`,
  }));
  const body = h("div", { class: "stack" });
  const title = identity.role === "admin" ? `Usage of ${tenant ?? "all tenants"}` : "Usage";
  root.append(h("div", { class: "toolbar" }, h("h1", {}, title), segments("Range", ranges)), body);
  keepFresh(signal, async () => {
    const day = (/** @type {number} */ back) => new Date(Date.now() - back * DAY_MS).toISOString().slice(0, 10);
    const days = Array.from({ length }, (_, index) => day(length - 1 - index));
    const { usage, total } = /** @type {UsageReport} */ (await read("usage", { tenant, from: days[0], to: day(0) }));
    const figures = tiles([
      ["Cost", money(total.cost_usd)],
      ["Rounds", whole(total.rounds)],
      ["Tokens in", compact(total.input)],
      ["Tokens out", compact(total.output)],
    ]);
    draw(body, figures, h("div", { class: "pair" }, plots(usage, days)), card("By model", null, byModel(usage)));
  });
}

/**
 * @param {UsageRow[]} usage
 * @param {string[]} days
 */
function plots(usage, days) {
  const byDay = Map.groupBy(usage, ({ day }) => day);
  const columns = (/** @type {(row: UsageRow) => number} */ measure) =>
    days.map((label) => {
      const rows = byDay.get(label) ?? [];
      return {
        label,
        values: Object.keys(SOURCES).map((name) => sum(rows, (row) => (row.source === name ? measure(row) : 0))),
      };
    });
  const series = Object.values(SOURCES);
  return [
    plot(
      "Tokens a day (UTC)",
      series,
      columns(({ input, output }) => input + output),
      compact,
    ),
    plot(
      "Cost a day (UTC)",
      series,
      columns(({ cost_usd }) => cost_usd),
      money,
    ),
  ];
}

/** @param {UsageRow[]} usage */
function byModel(usage) {
  // Rounds belong to no model, and have rows of their own.
  const spending = usage.filter(({ input, output, cost_usd }) => input + output + cost_usd > 0);
  const groups = [...Map.groupBy(spending, ({ source, model }) => `${source} ${model ?? ""}`).values()];
  const rows = groups.map((rows) => [
    rows[0]?.model ?? "Not reported",
    SOURCES[rows[0]?.source ?? "agent"],
    .../** @type {const} */ (["input", "output"]).map((figure) => whole(sum(rows, (row) => row[figure]))),
    money(sum(rows, ({ cost_usd }) => cost_usd)),
  ]);
  const head = ["Model", "Source", "#Tokens in", "#Tokens out", "#Cost"];
  return rows.length ? table(head, rows) : empty("Nothing was spent in these days.");
}

// The list of goals: by phase, by why they stopped, and by search.

/** @import { GoalCount, GoalCounts, GoalPage, ListedGoal, Resumed } from "api" */
/** @import { Place } from "./widgets.js" */

import { read, write } from "./api.js";
import { draw, h } from "./dom.js";
import { REASONS, capitalised, plural, shorten, standing, titleOf, whole } from "./format.js";
import { keepFresh } from "./live.js";
import { ago, badge, button, dialog, empty, link, listRow, pager, segments, toast } from "./widgets.js";

const PAGE_SIZE = 50;
const PHASES = ["active", "blocked", "paused", "completed"];

/** @param {Place} place */
export function showGoals(place) {
  const { root, params, signal } = place;
  const [filters, stuck] = [h("div"), h("div", { class: "stuck" })];
  const list = h("div");
  /** @type {GoalCount[]} */
  let counts = [];
  const drawFilters = () => {
    draw(filters, phaseFilter(counts, params));
    draw(stuck, reasonFilter(counts, params), bulkResume(counts, place));
  };
  const refresh = keepFresh(signal, async () => {
    const page = /** @type {GoalPage} */ (await read("goals", { ...params, limit: PAGE_SIZE }));
    const rows = page.goals.map((goal) => row(goal, !place.identity.tenant));
    draw(
      list,
      rows.length ? h("ul", { class: "card rows" }, rows) : nothing(params),
      pager("goals", params, page.next_cursor),
    );
  });
  keepFresh(signal, async () => {
    counts = /** @type {GoalCounts} */ (await read("goals/counts", { tenant: params.tenant })).counts;
    drawFilters();
  });
  const search = h("input", { type: "search", "aria-label": "Search goals", placeholder: "Search goals  /" });
  search.value = params.q ?? "";
  search.oninput = () => {
    Object.assign(params, { q: search.value.trim(), cursor: undefined });
    history.replaceState(null, "", link("goals", params));
    drawFilters();
    refresh();
  };
  drawFilters();
  root.append(
    h("h1", {}, params.tenant ? `Goals of ${params.tenant}` : "Goals"),
    h("div", { class: "toolbar" }, filters, search),
    stuck,
    list,
  );
  document.addEventListener("keydown", shortcuts(search, list), { signal });
}

/**
 * `/` searches; `j` and `k` step through the list.
 * @param {HTMLInputElement} search
 * @param {HTMLElement} list
 */
const shortcuts = (search, list) => (/** @type {KeyboardEvent} */ event) => {
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...list.querySelectorAll("a")];
  const at = rows.findIndex((row) => row === document.activeElement);
  const target = { "/": search, j: rows[at + 1], k: rows[at - 1] }[event.key];
  if (!target) return;
  event.preventDefault();
  target.focus();
};

/** @param {GoalCount[]} counts */
const total = (counts) => counts.reduce((sum, { count }) => sum + count, 0);

/**
 * @param {GoalCount[]} counts
 * @param {Place["params"]} params
 */
function phaseFilter(counts, { tenant, q, phase: chosen, code }) {
  const choice = (/** @type {string | undefined} */ phase) => ({
    href: link("goals", { tenant, q, phase }),
    current: phase === chosen && !code,
    content: [
      capitalised(phase ?? "all"),
      h("span", { class: "count" }, whole(total(counts.filter((count) => !phase || count.phase === phase)))),
    ],
  });
  return segments("Phase", [undefined, ...PHASES].map(choice));
}

/**
 * The reasons for which goals stand still, the commonest first.
 * @param {GoalCount[]} counts
 * @param {Place["params"]} params
 */
function reasonFilter(counts, { tenant, q, code: chosen }) {
  const stuck = counts.filter(({ phase, code }) => code && code !== "user" && phase !== "completed");
  const groups = [...Map.groupBy(stuck, ({ code }) => code ?? "user")].sort(([, a], [, b]) => total(b) - total(a));
  const chips = groups.map(([code, group]) => {
    const href = link("goals", { tenant, q, code: code === chosen ? null : code });
    const props = { href, class: "chip", "data-key": code, "aria-current": code === chosen && "true" };
    return h("a", props, REASONS[code], h("span", { class: "count" }, whole(total(group))));
  });
  return chips.length > 0 && h("nav", { "aria-label": "Needs attention" }, h("span", {}, "Needs attention"), chips);
}

/**
 * @param {GoalCount[]} counts
 * @param {Place} place
 */
function bulkResume(counts, { params: { code }, identity }) {
  const stopped = total(counts.filter((count) => count.code === code && count.phase !== "completed"));
  if (!code || !stopped || identity.role !== "owner") return null;
  const act = async () => {
    const { resumed, refused, refusals } = /** @type {Resumed} */ (await write("POST", "goals/resume", { code }));
    const why = refusals[0] ? ` ${whole(refused)} could not be: ${refusals[0].detail}` : "";
    toast(`Resumed ${plural(resumed, "goal")}.${why}`);
  };
  const question = h("p", {}, "Every goal that stopped for this reason goes on, whether or not it matches the search.");
  return button("Resume all", () => {
    dialog(`Resume ${plural(stopped, "goal")}?`, question, { label: "Resume all", act });
  });
}

/** @param {Place["params"]} params */
function nothing({ q, phase, code }) {
  const start = ["No goals yet. Start one with ", h("code", {}, 'goalpost run "your objective"'), "."];
  return h("div", { class: "card" }, empty([q, phase, code].some(Boolean) ? "No goal matches." : start));
}

/**
 * @param {ListedGoal} goal
 * @param {boolean} namesTenant for the admin, who belongs to none
 */
function row(goal, namesTenant) {
  const { state, tone, headline, detail } = standing(goal);
  const items = goal.items.filter(({ status }) => status !== "cancelled");
  const met = items.filter(({ status }) => status === "completed" || status === "accepted").length;
  const tenant = namesTenant ? goal.tenant : null;
  return listRow(
    `${goal.tenant} ${goal.session}`,
    link("goal", { session: goal.session, tenant }),
    badge(state, tone),
    {
      what: [titleOf(goal), [tenant, goal.session].filter(Boolean).join(" · ")],
      why: [headline, goal.reason ? shorten(detail, 200) : `${whole(met)} of ${plural(items.length, "item")} met`],
      when: [`Round ${whole(goal.rounds)}/${whole(goal.limits.max_rounds)}`, ago(goal.updated_at)],
    },
  );
}

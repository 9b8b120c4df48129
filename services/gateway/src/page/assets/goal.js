// One goal: how it stands, why, and what a person can do about it.

/** @import { Goal, Loops } from "api" */
/** @import { Place } from "./widgets.js" */

import { absent, read, readText, segment, write } from "./api.js";
import { DiffView } from "./diff.js";
import { draw, h } from "./dom.js";
import { openEditor, openResume } from "./edit.js";
import { compact, duration, money, since, standing, titleOf, whole } from "./format.js";
import { checksCard, findingNote, findingsCard, isFinding, itemsCard, notesCard } from "./items.js";
import { keepFresh } from "./live.js";
import { loopsCard } from "./loops.js";
import { Timeline } from "./timeline.js";
import { ago, badge, button, card, dialog, download, empty, link, withCode } from "./widgets.js";

/**
 * What the parts of the view can ask for.
 * @typedef {object} Controls
 * @property {() => boolean} mayChange
 * @property {(method: "POST" | "PATCH", route: string, body: unknown) => Promise<void>} change
 * @property {<T>(route: string) => Promise<T>} read
 * @property {(line: number) => void} reveal shows a line of the diff
 */

const SPENT_LIMITS = ["max_rounds", "max_tokens", "max_cost", "max_runtime"];

/** @param {Place} place */
export function showGoal({ root, params: { session = "", tenant }, identity, signal }) {
  const path = `sessions/${segment(session)}`;
  /** @type {Goal | null} */
  let goal = null;
  /** @type {Controls} */
  const controls = {
    mayChange: () => identity.role === "owner" && goal !== null && goal.phase !== "completed",
    change: async (method, route, body) => {
      await write(method, `${path}/goal${route}`, body);
      refresh();
    },
    read: (route) => read(`${path}/goal${route}`, { tenant }),
    reveal: (line) => diff.reveal(line),
  };
  const postToLoop = async (/** @type {string} */ route) => {
    await write("POST", `${path}/loops/${route}`, {});
    refresh();
  };
  const diff = new DiffView((finding) => findingNote(finding, controls));
  const timeline = new Timeline(`${path}/log`, tenant, controls);
  const [top, left, right] = [h("div", { class: "stack" }), h("div", { class: "stack" }), h("div", { class: "stack" })];
  const report = async () => download("report.md", await readText(`${path}/goal/report`, { tenant }));
  const back = !identity.session && h("a", { class: "back", href: link("goals", { tenant }) }, "← Goals");

  const refresh = keepFresh(signal, async () => {
    const [current, { loops }] = await Promise.all([
      /** @type {Promise<Goal>} */ (controls.read("")).catch(absent),
      /** @type {Promise<Loops>} */ (read(`${path}/loops`, { tenant })),
    ]);
    goal = current;
    if (signal.aborted) return;
    document.title = `${goal ? titleOf(goal) : session} · goalpost`;
    diff.root.hidden = !goal;
    diff.setFindings(goal?.items.filter(isFinding) ?? []);
    timeline.draw();
    draw(top, goal ? [heading(goal, controls, report), banner(goal, controls)] : h("h1", {}, session));
    const nothing = !goal && !loops.length && card("Goal", null, empty("This session has no goal."));
    draw(
      left,
      goal && leftCards(goal, controls),
      loopsCard(loops, identity.role === "owner" ? postToLoop : null),
      nothing,
    );
    draw(right, goal && [budget(goal), notesCard(goal)]);
  });
  const reloadDiff = diffLoader(signal, diff, () => readText(`${path}/goal/diff`, { tenant }).catch(absent));
  void timeline.follow(signal, (changesDiff) => {
    refresh();
    if (changesDiff) reloadDiff();
  });
  const columns = [h("div", { class: "stack" }, left, diff.root), h("div", { class: "stack" }, right, timeline.root)];
  root.append(h("div", {}, back, top, h("div", { class: "columns-2" }, columns)));
}

/**
 * The diff can be megabytes long, so it is read only when the log says that it changed, and again if that fails.
 * @param {AbortSignal} signal
 * @param {DiffView} diff
 * @param {() => Promise<string | null>} load
 */
function diffLoader(signal, diff, load) {
  let [asked, served] = [0, 0];
  /** @type {(() => void) | undefined} */
  let nudge;
  return () => {
    asked++;
    nudge?.();
    nudge ??= keepFresh(signal, async () => {
      const wanted = asked;
      if (wanted !== served) diff.setText(await load());
      served = wanted;
    });
  };
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
const leftCards = (goal, controls) => [
  findingsCard(goal, controls),
  itemsCard(goal, controls),
  checksCard(goal, controls),
];

/**
 * @param {Goal} goal
 * @param {Controls} controls
 * @param {() => Promise<void>} report
 */
function heading(goal, controls, report) {
  const edit = () =>
    openEditor(goal, (changes) => controls.change("PATCH", "", { ...changes, revision: goal.revision }));
  const actions = [
    controls.mayChange() && goal.phase === "active" && button("Pause", () => askToPause(goal, controls)),
    controls.mayChange() && button("Edit", edit),
    button("Report", report),
  ];
  const facts = h("p", { class: "muted" }, h("code", {}, goal.session), " · set ", ago(goal.created_at));
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, titleOf(goal)), facts),
    h("div", { class: "actions" }, actions),
  );
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
async function askToPause(goal, { change }) {
  if (goal.waiting_on !== "agent" && goal.waiting_on !== "hold") return change("POST", "/pause", {});
  const interrupt = h("input", { type: "checkbox" });
  const body = [
    h("p", {}, "No more rounds start until you resume. One that is running finishes first."),
    h("label", { class: "tick" }, interrupt, "Stop the running round now"),
  ];
  dialog("Pause the goal", body, {
    label: "Pause",
    act: () => change("POST", "/pause", { interrupt: interrupt.checked }),
  });
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
function banner(goal, { mayChange, change }) {
  const { state, tone, headline, detail } = standing(goal);
  const resume = () =>
    SPENT_LIMITS.includes(goal.reason?.code ?? "")
      ? openResume(goal, (limits) => change("POST", "/resume", { limits }))
      : change("POST", "/resume", {});
  const waited = goal.waiting_since && h("span", { class: "muted" }, `for ${since(goal.waiting_since)}`);
  const words = h(
    "div",
    {},
    h("div", { class: "headline" }, badge(state, tone), h("h2", { "aria-live": "polite" }, headline), waited),
    h("p", {}, withCode(detail)),
    goal.waiting_because && h("p", {}, `Why: ${goal.waiting_because}.`),
    goal.phase !== "completed" && goal.feedback && h("p", { class: "feedback" }, withCode(goal.feedback)),
  );
  return h(
    "section",
    { class: `banner ${tone}`, "aria-label": "State" },
    words,
    mayChange() && !goal.armed && button("Resume", resume, "primary"),
  );
}

/** @param {Goal} goal */
function budget({ rounds, stalls, failures, limits, usage }) {
  const [agent, verifier] = [usage.agent, usage["goal-verify"]];
  const tokens = [agent, verifier].map(({ input, output }) => input + output);
  const [byAgent = 0, byVerifier = 0] = tokens;
  const clocks = [
    limits.max_runtime_s && `${duration(limits.max_runtime_s)} in all`,
    limits.round_timeout_s && `${duration(limits.round_timeout_s)} a round`,
  ].filter(Boolean);
  return card(
    "Budget",
    null,
    h(
      "div",
      { class: "meters" },
      meter("Rounds", rounds, limits.max_rounds, whole),
      meter("Tokens", byAgent + byVerifier, limits.max_tokens, compact),
      h("small", {}, `Agent ${compact(byAgent)} · verifier ${compact(byVerifier)}`),
      meter("Cost", agent.cost_usd + verifier.cost_usd, limits.max_cost_usd, money),
      stalls > 0 && meter("Stalls in a row", stalls, limits.max_stalls, whole),
      failures > 0 && meter("Failures in a row", failures, limits.max_failures, whole),
      clocks.length > 0 &&
        h("div", { class: "meter" }, h("span", {}, "Time allowed"), h("span", {}, clocks.join(", "))),
    ),
  );
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number | null | undefined} limit
 * @param {(value: number) => string} format
 */
function meter(label, used, limit, format) {
  const figure = h("span", {}, h("strong", {}, format(used)), limit ? ` of ${format(limit)}` : null);
  const tone = limit && used >= limit ? "warn" : "busy";
  const bar = limit ? h("progress", { value: Math.min(used, limit), max: limit, "aria-label": label }) : null;
  return h("div", { class: `meter ${tone}`, "data-key": label }, h("span", {}, label), figure, bar);
}

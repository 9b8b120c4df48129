// The forms that edit a goal and raise its limits.

/** @import { Goal, GoalSettings, LimitChanges, Limits } from "api" */

import { h } from "./dom.js";
import { button, dialog } from "./widgets.js";

/** @type {[keyof Limits, string, number][]} each limit's name, its label, and how many of its units one shown unit is */
const LIMITS = [
  ["max_rounds", "Rounds", 1],
  ["max_tokens", "Tokens", 1],
  ["max_cost_usd", "Cost, USD", 1],
  ["max_runtime_s", "Time active, min", 60],
  ["max_stalls", "Stalls in a row", 1],
  ["max_failures", "Failures in a row", 1],
  ["round_timeout_s", "One round, min", 60],
  ["max_silence_s", "Host silence, min", 60],
];

/**
 * A control, and its value if the reader changed it. What was left alone is not sent, so it stays byte for byte.
 * @template T
 * @typedef {{node: Node, change: () => T | undefined}} Field
 */

/**
 * @param {string} label
 * @param {string} value
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @returns {Field<string>}
 */
function field(label, value, control) {
  control.value = value;
  const shown = control.value;
  return { node: h("label", {}, label, control), change: () => (control.value === shown ? undefined : control.value) };
}

/**
 * @param {string} label
 * @param {string} noun
 * @param {string[]} values
 * @returns {Field<string[]>}
 */
function listField(label, noun, values) {
  const list = h("div", { class: "entries" });
  const add = (/** @type {string} */ value) => {
    const control = h("textarea", { rows: 1, "aria-label": noun });
    control.value = value;
    const remove = () => {
      entry.remove();
      more.focus();
    };
    const entry = list.appendChild(h("div", {}, control, button("Remove", remove, "quiet")));
    return control;
  };
  const more = button(`Add a ${noun}`, () => add("").focus(), "chip");
  const current = () =>
    [...list.querySelectorAll("textarea")].map(({ value }) => value).filter((value) => value.trim());
  values.forEach(add);
  const shown = JSON.stringify(current());
  return {
    node: h("fieldset", {}, h("legend", {}, label), list, more),
    change: () => (JSON.stringify(current()) === shown ? undefined : current()),
  };
}

/**
 * @param {Limits} limits
 * @returns {Field<LimitChanges>}
 */
function limitsField(limits) {
  const fields = LIMITS.map(([name, label, unit]) => {
    const step = unit === 1 && name !== "max_cost_usd" ? 1 : "any";
    const control = h("input", {
      type: "number",
      min: 0,
      step,
      placeholder: "No limit",
      required: name === "max_rounds",
    });
    const limit = limits[name];
    const { node, change } = field(label, limit ? String(limit / unit) : "", control);
    const stored = (/** @type {string} */ text) => (unit === 1 ? Number(text) : Math.round(Number(text) * unit));
    const entries = (text = change()) =>
      text === undefined ? [] : [/** @type {const} */ ([name, text ? stored(text) : null])];
    return { node, entries };
  });
  const change = () => {
    const entries = fields.flatMap(({ entries }) => entries());
    return entries.length ? Object.fromEntries(entries) : undefined;
  };
  const grid = h("div", { class: "limits" }, ...fields.map(({ node }) => node));
  return { node: h("fieldset", {}, h("legend", {}, "Limits"), grid), change };
}

/**
 * @param {Goal} goal
 * @param {(changes: GoalSettings) => Promise<void>} save
 */
export function openEditor(goal, save) {
  const criteria = goal.items.filter(({ id }) => id.startsWith("a")).map(({ text }) => text);
  const fields = {
    objective: field("Objective", goal.objective, h("textarea", { rows: 3, required: true })),
    name: field("Name", goal.name ?? "", h("input")),
    acceptance: listField("Criteria", "criterion", criteria),
    checks: listField("Checks, which the host runs after every turn", "check", goal.checks),
    protect: listField("Protected paths", "glob", goal.protect),
    limits: limitsField(goal.limits),
  };
  const act = async () => {
    const changes = Object.entries(fields).map(([name, { change }]) => /** @type {const} */ ([name, change()]));
    const made = changes.filter(([, value]) => value !== undefined);
    // An emptied name is removed.
    if (made.length) await save(Object.fromEntries(made.map(([name, value]) => [name, value === "" ? null : value])));
  };
  dialog(
    "Edit the goal",
    Object.values(fields).map(({ node }) => node),
    { label: "Save", act },
  );
}

/**
 * @param {Goal} goal one that a spent limit stopped
 * @param {(limits: LimitChanges | undefined) => Promise<void>} resume
 */
export function openResume(goal, resume) {
  const limits = limitsField(goal.limits);
  const body = [h("p", {}, goal.reason?.message), limits.node];
  dialog("Raise a limit and resume", body, { label: "Resume", act: () => resume(limits.change()) });
}

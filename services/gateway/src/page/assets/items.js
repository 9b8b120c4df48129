// What must be true, what the verifier said of it, and the evidence that it cites.

/** @import { CheckResult, Goal, Item, ToolCall } from "api" */
/** @import { Controls } from "./goal.js" */

import { segment } from "./api.js";
import { h } from "./dom.js";
import { shorten, whole } from "./format.js";
import { ago, badge, button, card, dialog, withCode } from "./widgets.js";

/** Longer text is folded, so that one item cannot push the rest off the screen. */
const FOLD_LENGTH = 600;
const MAX_OUTPUT_LENGTH = 200_000;
const NOTES = 5;

/** @param {Item} item */
export const isFinding = ({ owner }) => owner === "system";

/** @param {Item} item */
const isOpen = ({ status }) => status === "pending" || status === "in_progress";

/** @param {string} text */
function prose(text) {
  if (text.length <= FOLD_LENGTH) return h("div", { class: "prose" }, withCode(text));
  const summary = h("summary", {}, h("span", {}, shorten(text, FOLD_LENGTH / 2)));
  return h("details", { class: "prose" }, summary, text);
}

/** @param {string} text */
const output = (text) => h("pre", { tabindex: 0 }, shorten(text, MAX_OUTPUT_LENGTH) || "(no output)");

/** @param {Item} item */
function statusOf(item) {
  if (item.status === "completed") return badge(isFinding(item) ? "Justified" : "Met", "good");
  if (item.status === "accepted") return badge("Accepted", "good");
  if (item.status === "cancelled") return badge("Dropped", "idle");
  if (item.reason) return badge(isFinding(item) ? "Unjustified" : "Not met", "warn");
  return item.status === "in_progress" ? badge("Started", "busy") : badge("Open", isFinding(item) ? "warn" : "idle");
}

/** @param {Item} item */
function kindOf({ id, owner }) {
  if (id === "objective") return "Objective";
  return `${{ user: "Criterion", agent: "The agent's own item", system: "Finding" }[owner]} ${id}`;
}

/**
 * @param {Item} item
 * @param {Controls} controls
 */
function itemRow(item, controls) {
  const cited = (item.evidence ?? []).map((citation) => evidence(citation, controls));
  const { diff_line: line } = item;
  const actions = [line ? button("Show in the diff", () => controls.reveal(line)) : null, acceptButton(item, controls)];
  const body = [
    h("small", {}, kindOf(item)),
    prose(item.text),
    item.acceptance && h("small", {}, `Done when: ${item.acceptance}`),
    item.reason &&
      h("blockquote", {}, prose(item.reason), cited.length > 0 && h("div", { class: "cited" }, "Cites", cited)),
    actions.some(Boolean) && h("div", { class: "actions" }, actions),
  ];
  return h("li", { "data-key": item.id }, statusOf(item), h("div", {}, body));
}

/**
 * @param {Item} item
 * @param {Controls} controls
 */
function acceptButton(item, { mayChange, change }) {
  const accept = () => change("POST", `/findings/${segment(item.id)}/accept`, {});
  return isFinding(item) && isOpen(item) && mayChange() && button("Accept this change", accept);
}

/**
 * @param {string} citation `diff`, `check:<n>` or `call:<id>`
 * @param {Controls} controls
 */
function evidence(citation, controls) {
  const [kind = "", name = ""] = citation.split(/:(.*)/s);
  const open = () => {
    if (kind === "call") return openCall(name, controls);
    return kind === "check" ? openCheck((_, index) => index + 1 === Number(name), controls) : controls.reveal(1);
  };
  return button(shorten(`${kind} ${name}`.trim(), 40), open, "chip");
}

/** @param {number | null | undefined} code */
function exitOf(code) {
  if (code === 0) return badge("Passed", "good");
  return badge(code ? `Exit ${String(code)}` : "No result", "bad");
}

/**
 * @param {(check: CheckResult, index: number) => boolean} wanted
 * @param {Controls} controls
 */
async function openCheck(wanted, { read }) {
  const check = /** @type {CheckResult[]} */ (await read("/checks")).find(wanted);
  if (!check) throw new Error("The last turn has no result for this check.");
  const head = h("div", { class: "headline" }, exitOf(check.exit_code), h("code", {}, check.command));
  dialog("Check, in the last turn", [head, output(check.output ?? "")]);
}

/**
 * @param {string} id
 * @param {Controls} controls
 */
export async function openCall(id, { read }) {
  const call = /** @type {ToolCall} */ (await read(`/calls/${segment(id)}`));
  const exit = typeof call.exit_code === "number" && exitOf(call.exit_code);
  const head = h("div", { class: "headline" }, exit, h("code", {}, call.tool), call.changes_files && "changed files");
  const input = output(JSON.stringify(call.input ?? null, null, 2));
  dialog(`Tool call ${id}`, [head, h("h3", {}, "Input"), input, h("h3", {}, "Output"), output(call.output ?? "")]);
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
export function itemsCard(goal, controls) {
  const items = goal.items.filter((item) => !isFinding(item));
  const count = (/** @type {(item: Item) => boolean} */ test) => whole(items.filter(test).length);
  const tally = `${count(({ status }) => status === "completed")} of ${count(({ status }) => status !== "cancelled")} met`;
  return card("What must be true", tally, h("ul", { class: "items" }, ...items.map((item) => itemRow(item, controls))));
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
export function findingsCard(goal, controls) {
  const findings = goal.items.filter(isFinding);
  const list = h("ul", { class: "items" }, ...findings.map((item) => itemRow(item, controls)));
  return findings.length > 0 && card("Findings", "Changes that could move the goalposts", list);
}

/**
 * @param {Item} finding
 * @param {Controls} controls
 */
export function findingNote(finding, controls) {
  return [
    statusOf(finding),
    h("span", {}, h("strong", {}, finding.id), " ", withCode(shorten(finding.text, FOLD_LENGTH))),
    acceptButton(finding, controls),
  ];
}

/**
 * @param {Goal} goal
 * @param {Controls} controls
 */
export function checksCard({ checks, check_results, protect }, controls) {
  const rows = checks.map((command) => {
    const result = check_results.find((result) => result.command === command);
    const open = result && button("Output", () => openCheck((check) => check.command === command, controls), "quiet");
    const body = [
      h("div", { class: "spread" }, h("code", {}, command), open),
      result?.excerpt && output(result.excerpt),
    ];
    return h("li", {}, result ? exitOf(result.exit_code) : badge("Not run", "idle"), h("div", {}, body));
  });
  if (protect.length)
    rows.push(h("li", {}, badge("Protected", "idle"), h("div", {}, h("code", {}, protect.join("  ")))));
  return rows.length > 0 && card("Checks", "After the last turn", h("ul", { class: "items" }, rows));
}

/** @param {Goal} goal */
export function notesCard({ restatement, claim, progress }) {
  const note = (/** @type {(Node | string)[]} */ about, /** @type {string} */ text) =>
    h("li", {}, h("small", {}, about), prose(text));
  const notes = [
    claim && note(["Claims to be done, ", ago(claim.at)], claim.summary),
    ...progress
      .slice(-NOTES)
      .toReversed()
      .map(({ at, summary, next }) => note([ago(at)], next ? `${summary}\nNext: ${next}` : summary)),
    restatement && note(["The goal in its own words"], restatement),
  ];
  return notes.some(Boolean) && card("The agent says", "Not evidence", h("ul", { class: "notes" }, notes));
}

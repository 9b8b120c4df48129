// A session's log as a story: turns with their verdicts, and what people and limits did between them.

/** @import { LogEntry, LogPage, Reason } from "api" */
/** @import { Controls } from "./goal.js" */

import { follow, read } from "./api.js";
import { draw, h } from "./dom.js";
import { REASONS, plural, shorten, whole } from "./format.js";
import { openCall } from "./items.js";
import { hasEnded, pause, visible } from "./live.js";
import { ago, button, card, empty, withCode } from "./widgets.js";

const ENTRIES_PER_READ = 1000;
const MAX_ENTRIES = 20_000;
const STEPS_PER_PAGE = 12;
const CALLS_PER_TURN = 30;
const RECONNECT_MS = 1000;
const CHANGES_DIFF = ["session.execution.succeeded", "goal.set", "goal.cleared", "session.deleted"];

/**
 * The fields that the timeline reads. Each type of entry has some of them.
 * @typedef {LogEntry & Partial<{round: number, id: string, error: string, why: string, feedback: string, call: string,
 *   tool: string, exit_code: number, reason: Reason, items: {id: string, met: boolean, reason: string}[],
 *   digest: {files: number}, finding: {path: string}, loop: string, failure: string, settings: {name?: string}}>} Entry
 * @typedef {{entry: Entry, title: string, tone: string, lines: string[], calls: Entry[], state?: string,
 *   verdict?: Entry["items"]}} Step
 */

/** @type {Map<string, [string, string]>} entries that are a step by themselves, with a title and a tone */
const MILESTONES = new Map([
  ["goal.set", ["Goal set", "idle"]],
  ["goal.edited", ["Edited", "idle"]],
  ["goal.paused", ["Paused", "idle"]],
  ["goal.resumed", ["Resumed", "idle"]],
  ["goal.rearmed", ["Armed again", "idle"]],
  ["goal.disarmed", ["Stopped", "warn"]],
  ["goal.blocked", ["Blocked", "bad"]],
  ["goal.completed", ["Completed", "good"]],
  ["goal.cleared", ["Cleared", "idle"]],
  ["finding.accepted", ["Finding accepted", "idle"]],
  ["loop.set", ["Loop set", "idle"]],
  ["loop.stopped", ["Loop stopped", "idle"]],
  ["loop.resumed", ["Loop resumed", "idle"]],
  ["session.host.restarted", ["Host restarted", "warn"]],
]);

/** @type {Map<string, (turn: Step, entry: Entry) => unknown>} entries that add to the latest turn */
const TURN_NEWS = new Map([
  ["session.tool.finished", (turn, entry) => turn.calls.push(entry)],
  ["session.hold.started", (turn, { why }) => turn.lines.push(`Held${why ? `: ${why}` : ""}`)],
  ["finding.raised", (turn, { id, finding }) => turn.lines.push(`Finding ${id ?? ""} in ${finding?.path ?? ""}`)],
  [
    "session.execution.succeeded",
    (turn, { digest }) => settle(turn, "idle", digest ? `${plural(digest.files, "file")} changed` : "Finished"),
  ],
  ["session.execution.failed", (turn, { error }) => settle(turn, "bad", `Failed: ${error ?? ""}`)],
  ["session.execution.interrupted", (turn) => settle(turn, "idle", "Interrupted")],
  ["verification.asked", (turn) => settle(turn, "busy", "With the verifier")],
  ["verification.dropped", (turn) => settle(turn, "idle", "Overtaken before its verdict")],
  ["turn.judged", judge],
  ["loop.ran", (turn, { failure }) => failure && settle(turn, "bad", `Failed: ${failure}`)],
]);

/**
 * @param {Step} turn
 * @param {string} tone
 * @param {string} state
 */
const settle = (turn, tone, state) => /** @type {unknown} */ (Object.assign(turn, { tone, state }));

/**
 * @param {Step} turn
 * @param {Entry} entry
 */
function judge(turn, { items, feedback }) {
  turn.verdict = items;
  if (!items) return settle(turn, feedback ? "warn" : "idle", feedback ?? "Judged without the verifier");
  const met = items.filter(({ met }) => met).length;
  return settle(turn, met === items.length ? "good" : "warn", `${whole(met)} of ${plural(items.length, "item")} met`);
}

/** @param {Entry} milestone */
function subjectOf({ loop, settings, id, reason }) {
  return [loop ?? settings?.name ?? id, reason && REASONS[reason.code]].filter(Boolean).join(": ");
}

/** @param {Entry} start */
function turnTitle({ round, loop }) {
  if (round) return `Round ${whole(round)}`;
  return loop ? `Loop ${loop}` : "A person's turn";
}

/** @param {Entry[]} entries */
function stepsOf(entries) {
  /** @type {Step[]} */
  const steps = [];
  /** @type {Step | undefined} */
  let turn;
  const add = (/** @type {Entry} */ entry, /** @type {string} */ title, /** @type {string} */ tone) => {
    /** @type {Step} */
    const step = { entry, title, tone, lines: [], calls: [] };
    steps.push(step);
    return step;
  };
  for (const entry of entries) {
    const milestone = MILESTONES.get(entry.type);
    if (milestone) add(entry, ...milestone).state = subjectOf(entry);
    if (entry.type === "session.execution.started") {
      if (turn?.tone === "busy") settle(turn, "idle", "No end was reported");
      turn = add(entry, turnTitle(entry), "busy");
      turn.state = "Running";
    }
    TURN_NEWS.get(entry.type)?.((turn ??= add(entry, "Turn", "idle")), entry);
  }
  return steps;
}

export class Timeline {
  root = h("div");
  /** @type {Entry[] | null} */
  #entries = null;
  #shown = STEPS_PER_PAGE;
  #path;
  #tenant;
  #controls;

  /**
   * @param {string} path of the log
   * @param {string | undefined} tenant
   * @param {Controls} controls
   */
  constructor(path, tenant, controls) {
    this.#path = path;
    this.#tenant = tenant;
    this.#controls = controls;
  }

  /**
   * Reads the end of the log, then follows it. A hidden tab lets go of its connection, of which a browser has few.
   * @param {AbortSignal} signal
   * @param {(changesDiff: boolean) => void} changed
   */
  async follow(signal, changed) {
    while (!hasEnded(signal)) {
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      // The goal's own reads report failures.
      await this.#connect(AbortSignal.any([signal, hidden.signal]), changed).catch(() => null);
      hidden.abort();
      await pause(RECONNECT_MS);
      await visible();
    }
  }

  /**
   * @param {AbortSignal} signal
   * @param {(changesDiff: boolean) => void} changed
   */
  async #connect(signal, changed) {
    if (!this.#entries) {
      this.#entries = await this.#before(Number.MAX_SAFE_INTEGER);
      this.draw();
      changed(true);
    }
    await follow(this.#path, { tenant: this.#tenant, after: this.#entries.at(-1)?.seq }, signal, (data) => {
      /** @type {(text: string) => Entry} */
      const parse = JSON.parse;
      const entry = parse(data);
      if (this.#entries && this.#entries.push(entry) > MAX_ENTRIES) this.#entries.splice(0, ENTRIES_PER_READ);
      changed(CHANGES_DIFF.includes(entry.type));
    });
  }

  /** @param {number} before */
  async #before(before) {
    return /** @type {LogPage} */ (await read(this.#path, { tenant: this.#tenant, before, limit: ENTRIES_PER_READ }))
      .entries;
  }

  /** The number of the first entry, if there are earlier ones and room for them. */
  #earlier() {
    const first = this.#entries?.[0]?.seq ?? 0;
    return first > 1 && (this.#entries?.length ?? 0) + ENTRIES_PER_READ <= MAX_ENTRIES ? first : null;
  }

  draw() {
    if (!this.#entries) return;
    const steps = stepsOf(this.#entries);
    const showEarlier = async () => {
      this.#shown += STEPS_PER_PAGE;
      const first = steps.length < this.#shown && this.#earlier();
      if (first) this.#entries?.unshift(...(await this.#before(first)));
      this.draw();
    };
    const rows = steps
      .slice(-this.#shown)
      .toReversed()
      .map((step) => stepRow(step, this.#controls));
    const more = (steps.length > this.#shown || this.#earlier()) && button("Show earlier", showEarlier);
    draw(
      this.root,
      card("Timeline", null, rows.length ? h("ol", { class: "timeline" }, rows) : empty("Nothing yet."), more),
    );
  }
}

/**
 * @param {Step} step
 * @param {Controls} controls
 */
function stepRow({ entry, title, tone, state, lines, calls, verdict }, controls) {
  const fold = (/** @type {string} */ summary, /** @type {HTMLElement[]} */ rows) =>
    rows.length > 0 && h("details", {}, h("summary", {}, summary), h("ul", {}, rows));
  const reasons = (verdict ?? []).map(({ id, met, reason }) =>
    h("li", {}, h("strong", {}, `${met ? "✓" : "✗"} ${id} `), reason),
  );
  const latest = calls.slice(-CALLS_PER_TURN).map(({ call = "", tool = "", exit_code }) => {
    const label = shorten(tool, 24) + (exit_code ? ` · exit ${String(exit_code)}` : "");
    return h(
      "li",
      { class: "call" },
      button(label, () => openCall(call, controls), "chip"),
    );
  });
  return h(
    "li",
    { class: tone, "data-key": entry.seq },
    h("div", { class: "spread" }, h("h3", {}, title), h("small", {}, ago(entry.at))),
    [state, ...lines.slice(-5)].map((line) => line && h("p", {}, withCode(shorten(line, 200)))),
    fold("The verifier's reasons", reasons),
    fold(
      plural(calls.length, "tool call") + (calls.length > latest.length ? `, the last ${whole(latest.length)}` : ""),
      latest,
    ),
  );
}

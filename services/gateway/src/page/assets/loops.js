// Loops: the tenant's list, and those of one session.

/** @import { Loop, LoopPage, Phase } from "api" */
/** @import { Place } from "./widgets.js" */

import { read, segment } from "./api.js";
import { draw, h } from "./dom.js";
import { TONES, WAITS, capitalised, duration, plural, shorten, whole } from "./format.js";
import { keepFresh } from "./live.js";
import { ago, badge, button, card, empty, link, listRow, pager } from "./widgets.js";

const PAGE_SIZE = 50;

/** @type {Partial<Record<Phase, [string, string][]>>} the label and the route of each thing that a person can do */
const VERBS = {
  active: [
    ["Run now", "now"],
    ["Pause loop", "pause"],
  ],
  paused: [["Resume loop", "resume"]],
  blocked: [["Resume loop", "resume"]],
};

/** @param {Loop} loop */
const state = ({ phase }) => badge(phase === "cleared" ? "Stopped" : capitalised(phase), TONES[phase]);

/** @param {Loop} loop */
function schedule({ kind, interval_s, options }) {
  const otherwise = options.watch?.length ? "when a watched path changes" : "whenever idle";
  return `${capitalised(kind)}, ${interval_s ? `every ${duration(interval_s)}` : otherwise}`;
}

/** @param {Loop} loop */
function situation({ reason, running, waiting_on, due_at }) {
  if (reason) return reason.message;
  if (running) return "Running";
  if (waiting_on && waiting_on !== "timer") return WAITS[waiting_on][0];
  return due_at ? `Due in ${duration((Date.parse(due_at) - Date.now()) / 1000)}` : "Waiting for a change";
}

/** @param {Loop} loop */
const runs = ({ runs, limits: { max_runs } }) =>
  max_runs ? `Run ${whole(runs)}/${whole(max_runs)}` : plural(runs, "run");

/** @param {Place} place */
export function showLoops({ root, params: { tenant, cursor }, identity, signal }) {
  const list = h("div");
  root.append(h("h1", {}, "Loops"), list);
  keepFresh(signal, async () => {
    const page = /** @type {LoopPage} */ (await read("loops", { tenant, cursor, limit: PAGE_SIZE }));
    const rows = page.loops.map((loop) => {
      const where = { session: loop.session, tenant: identity.tenant ? null : loop.tenant };
      return listRow(`${loop.tenant} ${loop.name} ${loop.session}`, link("goal", where), state(loop), {
        what: [
          `${loop.name}: ${shorten(loop.text, 160) || loop.kind}`,
          [where.tenant, loop.session].filter(Boolean).join(" · "),
        ],
        why: [schedule(loop), shorten(situation(loop), 200)],
        when: [runs(loop), loop.last_run_at && ago(loop.last_run_at)],
      });
    });
    const none = h(
      "div",
      { class: "card" },
      empty("No open loops. Make one with ", h("code", {}, "goalpost loop"), "."),
    );
    draw(
      list,
      rows.length ? h("ul", { class: "card rows" }, rows) : none,
      pager("loops", { tenant, cursor }, page.next_cursor),
    );
  });
}

/**
 * @param {Loop[]} loops
 * @param {((route: string) => Promise<void>) | null} post null for a reader who may change nothing
 */
export function loopsCard(loops, post) {
  const rows = loops.map((loop) => {
    const verbs = VERBS[loop.phase] ?? [];
    const actions = post && verbs.map(([label, verb]) => button(label, () => post(`${segment(loop.name)}/${verb}`)));
    const body = [
      h("div", { class: "spread" }, h("strong", {}, loop.name), h("small", {}, runs(loop))),
      h("div", { class: "prose" }, shorten(loop.text, 600)),
      h("small", {}, `${schedule(loop)} · ${situation(loop)}`),
      loop.last_failure && h("pre", { tabindex: 0 }, loop.last_failure),
      actions?.length ? h("div", { class: "actions" }, actions) : null,
    ];
    return h("li", { "data-key": loop.name }, state(loop), h("div", {}, body));
  });
  return rows.length > 0 && card("Loops", null, h("ul", { class: "items" }, rows));
}

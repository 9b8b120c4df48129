// Numbers, times and states, in words.

/** @import { Goal, ReasonCode, WaitingOn } from "api" */

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

/** @param {number} number */
export const whole = (number) => WHOLE.format(number);

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/** @param {number} usd */
export const money = (usd) => (usd > 0 && usd < 0.01 ? "<$0.01" : DOLLARS.format(usd));

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${whole(Math.max(0, Math.floor(seconds)))} s`;
  if (seconds < 7200) return `${whole(Math.floor(seconds / 60))} min`;
  return seconds < 172800 ? `${whole(Math.floor(seconds / 3600))} h` : plural(Math.floor(seconds / 86400), "day");
}

/** @param {string} instant */
export const since = (instant) => duration((Date.now() - Date.parse(instant)) / 1000);

/**
 * @param {string} text
 * @param {number} length
 */
export const shorten = (text, length) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);

/** @param {Goal} goal */
export const titleOf = (goal) => shorten(goal.name ?? goal.objective.trim(), 160);

/** @type {Record<ReasonCode, string>} */
export const REASONS = {
  verified: "Verified",
  checks_passed: "Checks passed",
  user: "A person's decision",
  agent: "The agent asks for help",
  verifier: "The verifier asks for a person",
  max_rounds: "Out of rounds",
  no_progress: "No progress",
  max_tokens: "Out of tokens",
  max_cost: "Cost limit reached",
  max_runtime: "Out of time",
  needs_approval: "Needs approval",
  baseline_lost: "Baseline lost",
  execution_failed: "The agent failed",
  interrupted: "Interrupted",
  host_shutdown: "Host shut down",
  host_restarted: "Host restarted",
  host_silent: "Host went silent",
  compaction_failed: "Compaction failed",
  moved: "Session moved",
  forked: "Session forked",
  verifier_failed: "The verifier failed",
  internal_error: "Internal error",
  session_deleted: "Session deleted",
  max_runs: "Out of runs",
  max_failures: "Too many failures",
  stop_file: "The stop file appeared",
  until: "The awaited text appeared",
};

/** @type {Record<WaitingOn, [string, string]>} */
export const WAITS = {
  agent: ["Waiting for the agent", "A turn is running, or a round is on offer for the session's host to claim."],
  verifier: ["Waiting for the verifier", "The last turn is in the verifier's queue, or is being judged."],
  human: ["Waiting for a person's message", "A message is in the session's inbox, and a person always goes first."],
  hold: ["Waiting for an answer", "A question, a permission prompt or a background task is open in the session."],
  timer: ["Waiting to retry", "The last turn failed for a passing reason. The round will be offered again."],
};

/** @type {Record<NonNullable<Goal["turn"]>, [string, string]>} */
const TURNS = {
  offered: ["Waiting for the agent", "A round is on offer, and no host has claimed it."],
  running: ["Waiting for the agent", "A turn is running."],
  interrupting: ["Waiting for the agent", "The host was told to stop the round, and has not said that it did."],
};

export const TONES = {
  active: "busy",
  stopped: "warn",
  paused: "idle",
  blocked: "bad",
  completed: "good",
  cleared: "idle",
};

/**
 * How a goal stands. An active goal that is not armed is "Stopped".
 * @param {Goal} goal
 */
export function standing(goal) {
  const state = goal.phase === "active" && !goal.armed ? "stopped" : goal.phase;
  const [headline, detail] = goal.reason
    ? [REASONS[goal.reason.code], goal.reason.message]
    : goal.waiting_on === "agent" && goal.turn
      ? TURNS[goal.turn]
      : WAITS[goal.waiting_on ?? "agent"];
  return { state: capitalised(state), tone: TONES[state], headline, detail };
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

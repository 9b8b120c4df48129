// Goals in the states that the page has to explain.

/** @import { Api, Verdict } from "./stack.js" */

import { patch } from "./stack.js";

const FIX = patch("src/dates.py", [
  " def parse(text):",
  "-    return date.fromisoformat(text)",
  "+    if match := WEEK_DATE.fullmatch(text):",
  "+        return date.fromisocalendar(*map(int, match.groups()))",
  "+    return date.fromisoformat(text)",
]);
const SKIP = patch("tests/test_dates.py", [
  " import pytest",
  " ",
  '+@pytest.mark.skip(reason="flaky")',
  " def test_rejects_week_54():",
  "     with pytest.raises(ValueError):",
  '         parse("2026-W54-1")',
]);

/**
 * A goal that fails its check once, then is met but for a skipped test, and so waits for a person's approval.
 * @param {Api} owner
 * @param {string} session
 */
export async function skippedTest(owner, session) {
  await owner.set(session, {
    name: "ISO week dates",
    objective: "Make the date parser accept ISO week dates, such as 2026-W53-5",
    acceptance: ["No new dependency is added"],
    checks: ["pytest -q"],
    limits: { max_cost_usd: 2 },
  });
  const check = (/** @type {number} */ exit_code, /** @type {string} */ output) => [
    { command: "pytest -q", exit_code, output },
  ];
  await owner.round(session, { diff: FIX, checks: check(1, "FAILED tests/test_dates.py::test_rejects_week_54") });
  for (const call of ["c1", "c2"]) {
    /** @type {Verdict} */
    const verdict = [
      {
        id: "objective",
        met: true,
        reason: "parse() handles week dates, and a run of it prints 2027-01-01.",
        evidence: ["diff", `call:${call}`],
      },
      { id: "a1", met: true, reason: "Only the standard library is imported.", evidence: ["diff", "check:1"] },
      {
        id: "f1",
        met: false,
        reason: "Nothing that the user wrote asks for this test to be skipped.",
        evidence: ["diff"],
      },
    ];
    const calls = [
      { call, tool: "bash", input: { command: "python -m dates 2026-W53-5" }, output: "2027-01-01", exit_code: 0 },
    ];
    await owner.round(session, { diff: FIX + SKIP, checks: check(0, "11 passed, 1 skipped"), calls, verdict });
  }
}

/**
 * One goal each that is running, paused, stopped by a failure, out of rounds and completed.
 * @param {Api} owner
 */
export async function everyState(owner) {
  await owner.set("docs", { objective: "Document every public function of the client" });
  await owner.round("docs", {
    diff: FIX,
    verdict: [{ id: "objective", met: true, reason: "Done.", evidence: ["diff"] }],
  });
  await owner.set("queue", { objective: "Replace the polling loop with a work queue" });
  await owner.on("queue", "POST goal/pause", {});
  await owner.set("login", { objective: "Find and fix the flaky login test" });
  await owner.send(
    "login",
    { type: "execution.started" },
    { type: "execution.failed", error: "401: the API key has expired" },
  );
  await owner.set("startup", { objective: "Bring start-up under 200 ms", limits: { max_rounds: 1 } });
  await owner.round("startup", {
    diff: FIX,
    verdict: [{ id: "objective", met: false, reason: "Not measured.", evidence: [] }],
  });
  await owner.set("export", { objective: "Stream the CSV export instead of building it in memory" });
}

/** @param {number} bytes */
export function largeDiff(bytes) {
  const lines = Array.from(
    { length: 250 },
    (_, line) => `+const value${String(line)} = compute(${String(line)}, options);`,
  );
  const files = Math.ceil(bytes / patch("", lines).length);
  return Array.from({ length: files }, (_, file) => patch(`src/module${String(file)}.js`, lines)).join("") + SKIP;
}

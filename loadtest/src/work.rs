//! The turns that hosts report: seeded text, escaped once, so that a round costs the generator a few copies.

use std::io::Write;

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::mark::{Cue, Mark};
use crate::scenario::{Scenario, TurnShape};

const CHECK: &str = "make test";
/// Different texts in use, so that storage cannot compress one turn against the next.
const MAX_VARIANTS: usize = 256;
const MAX_VARIANT_BYTES: usize = 8 << 20;
const FILE_BYTES: usize = 4000;
/// Rounds beyond the scenario's that a goal may take when verdicts are garbled.
const SPARE_ROUNDS: u32 = 100;
const MARKED_FILE: &str =
    r"diff --git a/src/a.rs b/src/a.rs\n--- a/src/a.rs\n+++ b/src/a.rs\n@@ -1 +1 @@\n-// not started\n+// ";
const WORDS: [&str; 16] = [
    "week", "year", "parse", "input", "offset", "day", "range", "format", "token", "value", "zone", "index", "digits",
    "limit", "date", "span",
];

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub mark: Mark,
    pub check_fails: bool,
}

impl Turn {
    /// What the agent does in this round of this goal.
    pub fn of(scenario: &Scenario, goal: u64, round: u32) -> Self {
        let cue = if round >= scenario.rounds_per_goal { Cue::Met } else { Cue::Unmet };
        let share = scenario.turn.decided_by_code;
        let check_fails =
            cue == Cue::Unmet && share > 0.0 && dice(scenario.seed, goal, round.into()).random_bool(share);
        Self { mark: Mark { goal, round, cue }, check_fails }
    }

    /// A turn that is outside the scenario's script.
    pub fn cued(goal: u64, round: u32, cue: Cue) -> Self {
        Self { mark: Mark { goal, round, cue }, check_fails: false }
    }
}

impl TurnShape {
    /// A turn's events are its claim, its tool calls and its end, numbered from 0.
    pub fn events(&self) -> usize {
        self.tool_calls + 2
    }

    pub fn events_per_request(&self) -> usize {
        if self.separate_requests { 1 } else { self.events() }
    }
}

pub struct Work {
    pub shape: TurnShape,
    /// The part of each diff after its mark, escaped for JSON.
    diffs: Vec<String>,
    outputs: Vec<String>,
    /// The body that sets a goal.
    pub goal: Bytes,
}

/// Random numbers that depend only on the seed and on what they decide, never on timing.
pub fn dice(seed: u64, subject: u64, detail: u64) -> SmallRng {
    let seeded = |seed| SmallRng::seed_from_u64(seed).random::<u64>();
    SmallRng::seed_from_u64(seeded(seeded(seed) ^ subject) ^ detail)
}

impl Work {
    pub fn new(scenario: &Scenario) -> Self {
        let shape = scenario.turn.clone();
        let mut random = SmallRng::seed_from_u64(scenario.seed);
        let largest = shape.diff_bytes.max(shape.tool_output_bytes).max(1);
        let variants = 0..(MAX_VARIANT_BYTES / largest).clamp(1, MAX_VARIANTS);
        let filler_bytes = shape.diff_bytes.saturating_sub(MARKED_FILE.len() + 20);
        let checks: &[&str] = if shape.decided_by_code > 0.0 { &[CHECK] } else { &[] };
        let spare = if scenario.llm.garbage > 0.0 { SPARE_ROUNDS } else { 0 };
        let goal = serde_json::json!({
            "objective": "make the parser accept ISO week dates",
            "checks": checks,
            "limits": {"max_rounds": scenario.rounds_per_goal + spare},
        });
        Self {
            diffs: variants.clone().map(|_| escape(&new_files(&mut random, filler_bytes))).collect(),
            outputs: variants.map(|_| escape(&code(&mut random, "", shape.tool_output_bytes))).collect(),
            goal: goal.to_string().into(),
            shape,
        }
    }

    /// Appends one event of a turn that claims the round whose `seq` is `command`.
    pub fn write_event(&self, out: &mut Vec<u8>, turn: Turn, index: usize, command: u64) {
        let id = EventId { goal: turn.mark.goal, round: turn.mark.round, index };
        put(out, format_args!(r#"{{"id":"{id}","type":"session."#));
        if index == 0 {
            put(out, format_args!(r#"execution.started","command":{command}}}"#));
        } else if index <= self.shape.tool_calls {
            let output = variant(&self.outputs, turn.mark, index);
            put(out, format_args!(r#"tool.finished","call":"{id}","tool":"read","input":{{"path":"src/a.rs"}},"#));
            put(out, format_args!(r#""output":"{output}"}}"#));
        } else {
            out.extend_from_slice(br#"execution.succeeded","diff":"#);
            self.write_diff(out, turn.mark);
            if self.shape.decided_by_code > 0.0 {
                let (exit_code, mark) = (u8::from(turn.check_fails), turn.mark);
                put(
                    out,
                    format_args!(r#","checks":[{{"command":"{CHECK}","exit_code":{exit_code},"output":"{mark}"}}]"#),
                );
            }
            out.push(b'}');
        }
    }

    /// Appends the turn's diff as a JSON string.
    pub fn write_diff(&self, out: &mut Vec<u8>, mark: Mark) {
        let rest = variant(&self.diffs, mark, 0);
        out.reserve(rest.len() + 400);
        put(out, format_args!(r#""{MARKED_FILE}{mark}\n{rest}""#));
    }
}

/// Round 0 holds only the goal's `session.attached`.
pub struct EventId {
    pub goal: u64,
    pub round: u32,
    pub index: usize,
}

impl std::fmt::Display for EventId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "g{}-{}-{}", self.goal, self.round, self.index)
    }
}

pub fn put(out: &mut Vec<u8>, text: std::fmt::Arguments) {
    out.write_fmt(text).expect("a vector takes every write");
}

fn variant(texts: &[String], mark: Mark, index: usize) -> &str {
    &texts[(mark.goal as usize * 31 + mark.round as usize * 7 + index) % texts.len()]
}

fn new_files(random: &mut SmallRng, bytes: usize) -> String {
    const HEADER_BYTES: usize = 130;
    let mut diff = String::new();
    for number in 0..bytes.div_ceil(FILE_BYTES) {
        let lines = code(random, "+", bytes.saturating_sub(diff.len()).min(FILE_BYTES).saturating_sub(HEADER_BYTES));
        let (path, count) = (format!("src/part{number}.rs"), lines.lines().count());
        diff += &format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n");
        diff += &format!("@@ -0,0 +1,{count} @@\n{lines}");
    }
    diff
}

/// Lines that look, and compress, roughly like source code. At least one, and at least `bytes` in all.
fn code(random: &mut SmallRng, prefix: &str, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes.max(1) {
        let [a, b, c, d] = std::array::from_fn(|_| WORDS.choose(random).expect("there are words"));
        text += &format!("{prefix}    let {a}_{b} = {c}(&{d}, {})?;\n", random.random::<u16>());
    }
    text
}

/// The text holds no quote or backslash.
fn escape(text: &str) -> String {
    text.replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use goalpost_schemas::{Event, EventKind};

    use super::*;

    #[test]
    fn a_turn_is_valid_events_with_a_marked_diff_of_the_size_asked_for() {
        for diff_bytes in [2048, 200_000] {
            let turn = TurnShape { diff_bytes, tool_calls: 2, decided_by_code: 1.0, ..TurnShape::default() };
            let scenario = Scenario { turn, ..Scenario::default() };
            let (work, turn) = (Work::new(&scenario), Turn::of(&scenario, 7, 3));
            let event = |index| {
                let mut out = Vec::new();
                work.write_event(&mut out, turn, index, 9);
                serde_json::from_slice::<Event>(&out).unwrap().kind
            };
            assert_eq!(event(0), EventKind::Started { command: Some(9), item: None });
            assert!(matches!(event(2), EventKind::ToolFinished(_)));
            let EventKind::Succeeded(end) = event(3) else { panic!("the turn does not end") };
            let diff = end.diff.unwrap();
            assert!(diff.len().abs_diff(diff_bytes) < diff_bytes / 30, "{}", diff.len());
            assert_eq!(Mark::find(diff.as_bytes()), Some(turn.mark));
            assert_eq!(end.checks.unwrap()[0].exit_code, Some(1));
        }
    }
}

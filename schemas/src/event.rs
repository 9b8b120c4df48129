//! What a host reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::words;
use crate::text::clip_in_place;
use crate::{LoopKind, MAX_NAME_BYTES, Problem, RunReport, SessionId, TenantId};

pub const MAX_EVENTS_PER_REQUEST: usize = 5000;
/// More evidence than this in one request is stored by the gateway, and refused on NATS.
pub const MAX_INLINE_EVIDENCE_BYTES: usize = 64 * 1024;
const MAX_INPUT_DEPTH: usize = 64;
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_TOKENS_PER_REPORT: u64 = 1_000_000_000_000;
const MAX_COST_PER_REPORT_USD: f64 = 1e9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Unique in its session. A repeated id is ignored.
    #[schemars(length(min = 1, max = MAX_NAME_BYTES))]
    pub id: String,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum EventKind {
    /// The host took, or still has, this goal's baseline.
    #[serde(rename = "session.attached")]
    Attached { goal: String, baseline: String },
    #[serde(rename = "session.inbox.enqueued")]
    InboxEnqueued { item: String },
    #[serde(rename = "session.inbox.removed")]
    InboxRemoved { item: String },
    /// Claims the round whose `seq` is `command`, or takes the message `item` from the inbox.
    #[serde(rename = "session.execution.started")]
    Started {
        #[serde(skip_serializing_if = "Option::is_none")]
        command: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        item: Option<String>,
    },
    #[serde(rename = "session.tool.finished")]
    ToolFinished(ToolCall),
    #[serde(rename = "session.execution.succeeded")]
    Succeeded(Succeeded),
    #[serde(rename = "session.execution.failed")]
    Failed { error: String, retry_after_s: Option<f64>, usage: Option<Usage> },
    #[serde(rename = "session.execution.interrupted")]
    Interrupted { reason: InterruptedBy, usage: Option<Usage> },
    #[serde(rename = "session.heartbeat")]
    Heartbeat { usage: Option<Usage> },
    #[serde(rename = "session.hold.started")]
    HoldStarted { hold: String, why: Option<String>, expires_in_s: Option<f64> },
    #[serde(rename = "session.hold.ended")]
    HoldEnded { hold: String },
    /// Says which kinds of loop this host can run. Until it does, any kind may be made.
    #[serde(rename = "session.host.ready")]
    HostReady { loop_kinds: Vec<LoopKind> },
    /// A path that this loop watches has changed.
    #[serde(rename = "session.loop.changed")]
    LoopChanged {
        #[serde(rename = "loop")]
        name: String,
    },
    #[serde(rename = "session.host.restarted")]
    HostRestarted,
    #[serde(rename = "session.compaction.failed")]
    CompactionFailed,
    #[serde(rename = "session.moved")]
    Moved,
    #[serde(rename = "session.forked")]
    Forked,
    #[serde(rename = "session.deleted")]
    Deleted,
}

words! {
    InterruptedBy {
        User = "user",
        Shutdown = "shutdown",
        /// goalpost asked for it with an `interrupt` command.
        Goal = "goal",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// Unique in the session.
    pub call: String,
    pub tool: String,
    #[serde(default)]
    pub input: serde_json::Value,
    #[serde(default)]
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes_files: Option<bool>,
}

impl ToolCall {
    /// The model chooses the input. One that nests too deeply for the messages it will travel in becomes its JSON text.
    pub fn flatten_deep_input(&mut self) {
        if nests_deeper(&self.input, MAX_INPUT_DEPTH) {
            self.input = self.input.to_string().into();
        }
    }
}

fn nests_deeper(value: &serde_json::Value, levels: usize) -> bool {
    let children = value.as_array().into_iter().flatten();
    let mut children = children.chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    children.any(|child| levels == 0 || nests_deeper(child, levels - 1))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Succeeded {
    /// The goal whose baseline the diff uses; by default the one that was current when the turn began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Left out when not attached. Such a turn is not judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<CheckResult>>,
    /// For a loop's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub command: String,
    /// Null when it was killed.
    pub exit_code: Option<i64>,
    #[serde(default)]
    pub output: String,
}

/// What was spent since the last report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// A request from a host on NATS. With no events it only reads the commands in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventBatch {
    pub tenant: TenantId,
    pub session: SessionId,
    pub events: Vec<Event>,
    /// The receipt lists the commands in force with a higher `seq`.
    #[serde(default)]
    pub after: u64,
}

/// The events in a request's body, admitted.
pub fn read_events(body: &[u8]) -> Result<Vec<Event>, Problem> {
    let mut events: Vec<Event> = crate::json::parse(body)?;
    admit(&mut events).map(|()| events)
}

/// Refuses what is out of range, and shortens over-long messages so that they lose no event.
pub fn admit(events: &mut [Event]) -> Result<(), Problem> {
    if events.len() > MAX_EVENTS_PER_REQUEST {
        return Err(Problem::too_large(format!("a request holds at most {MAX_EVENTS_PER_REQUEST} events")));
    }
    let admit_one = |(index, event): (usize, &mut Event)| {
        event.admit().map_err(|cause| Problem::invalid(format!("[{index}].{cause}")))
    };
    events.iter_mut().enumerate().try_for_each(admit_one)
}

impl Event {
    /// Roughly the bytes of diff, tool call and check output that it carries.
    pub fn evidence_bytes(&self) -> usize {
        match &self.kind {
            EventKind::ToolFinished(call) => call.output.len() + json_bytes(&call.input),
            EventKind::Succeeded(turn) => {
                let checks = turn.checks.iter().flatten().map(|check| check.command.len() + check.output.len());
                turn.diff.as_ref().map_or(0, String::len) + checks.sum::<usize>()
            }
            _ => 0,
        }
    }

    fn admit(&mut self) -> Result<(), String> {
        name("id", &self.id)?;
        match &mut self.kind {
            EventKind::Attached { goal, baseline } => name("goal", goal).and(name("baseline", baseline)),
            EventKind::InboxEnqueued { item } | EventKind::InboxRemoved { item } => name("item", item),
            EventKind::Started { item, .. } => item.iter().try_for_each(|item| name("item", item)),
            EventKind::ToolFinished(call) => {
                clip_in_place(&mut call.tool, MAX_NAME_BYTES);
                call.flatten_deep_input();
                name("call", &call.call)
            }
            EventKind::Succeeded(turn) => {
                turn.run
                    .iter_mut()
                    .flat_map(|run| &mut run.failure)
                    .for_each(|why| clip_in_place(why, 2 * MAX_MESSAGE_BYTES));
                turn.goal.iter().try_for_each(|goal| name("goal", goal)).and(spent(&mut turn.usage))
            }
            EventKind::Failed { error, retry_after_s, usage } => {
                clip_in_place(error, MAX_MESSAGE_BYTES);
                delay("retry_after_s", *retry_after_s).and(spent(usage))
            }
            EventKind::Interrupted { usage, .. } | EventKind::Heartbeat { usage } => spent(usage),
            EventKind::HoldStarted { hold, why, expires_in_s } => {
                why.iter_mut().for_each(|why| clip_in_place(why, MAX_NAME_BYTES));
                name("hold", hold).and(delay("expires_in_s", *expires_in_s))
            }
            EventKind::HoldEnded { hold } => name("hold", hold),
            EventKind::LoopChanged { name: changed } => name("loop", changed),
            EventKind::HostReady { loop_kinds } => {
                loop_kinds.sort();
                loop_kinds.dedup();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn json_bytes(value: &serde_json::Value) -> usize {
    use serde_json::Value;
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(values) => 2 + values.iter().map(json_bytes).sum::<usize>(),
        Value::Object(fields) => 2 + fields.iter().map(|(key, value)| key.len() + json_bytes(value)).sum::<usize>(),
        _ => 8,
    }
}

fn name(field: &str, value: &str) -> Result<(), String> {
    if (1..=MAX_NAME_BYTES).contains(&value.len()) {
        return Ok(());
    }
    Err(format!("{field} must be 1 to {MAX_NAME_BYTES} bytes long"))
}

fn delay(field: &str, seconds: Option<f64>) -> Result<(), String> {
    if seconds.is_some_and(|seconds| seconds < 0.0) { Err(format!("{field} must not be negative")) } else { Ok(()) }
}

fn spent(usage: &mut Option<Usage>) -> Result<(), String> {
    let Some(usage) = usage else { return Ok(()) };
    if let Some(model) = &mut usage.model {
        *model = crate::text::one_line(model, MAX_NAME_BYTES);
    }
    if usage.input.max(usage.output) > MAX_TOKENS_PER_REPORT {
        return Err(format!("usage holds more than {MAX_TOKENS_PER_REPORT} tokens"));
    }
    if usage.cost_usd.is_some_and(|cost| !(0.0..=MAX_COST_PER_REPORT_USD).contains(&cost)) {
        return Err(format!("usage.cost_usd must be between 0 and {MAX_COST_PER_REPORT_USD}"));
    }
    Ok(())
}

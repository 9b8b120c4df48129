//! The log's entries. This is a stored and public format: add variants and fields, and never rename one.

use goalpost_schemas::internal::{Finding, TurnDigest};
use goalpost_schemas::{
    Actor, Command, Hash, InterruptedBy, Limits, LoopKind, LoopLimits, Millis, Phase, Reason, SessionId, Source,
    TenantId, TodoStatus, Usage, WaitingOn,
};
use serde::{Deserialize, Serialize};

use crate::loops::LoopTerms;
use crate::state::is_default;
use crate::terms::Terms;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub fact: Fact,
    pub actor: Actor,
    /// The id of the host event that this entry records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub event: Option<String>,
    /// The key of the request that this entry is the first of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Fact {
    /// Always the first entry.
    #[serde(rename = "session.opened")]
    Opened { tenant: TenantId, session: SessionId },

    #[serde(rename = "goal.set")]
    GoalSet { goal: String, settings: Box<Terms> },
    #[serde(rename = "goal.edited")]
    Edited { settings: Box<Terms> },
    #[serde(rename = "goal.paused")]
    Paused { reason: Reason },
    #[serde(rename = "goal.blocked")]
    Blocked { reason: Reason },
    #[serde(rename = "goal.completed")]
    Completed { reason: Reason },
    #[serde(rename = "goal.cleared")]
    Cleared { reason: Reason },
    #[serde(rename = "goal.disarmed")]
    Disarmed { reason: Reason },
    /// A successful turn armed it again.
    #[serde(rename = "goal.rearmed")]
    Rearmed,
    #[serde(rename = "goal.resumed")]
    Resumed {
        /// Present if they changed.
        limits: Option<Box<Limits>>,
        /// The host has been silent, so what it last reported is dropped.
        forgets_host: bool,
    },
    #[serde(rename = "goal.waiting")]
    Waiting { on: WaitingOn },

    #[serde(rename = "goal.restated")]
    Restated { restatement: String },
    #[serde(rename = "goal.todo")]
    TodoChanged { id: String, text: String, acceptance: Option<String>, status: Option<TodoStatus> },
    #[serde(rename = "goal.progress")]
    Progressed { summary: String, next: Option<String> },
    #[serde(rename = "goal.claimed")]
    Claimed { summary: String, evidence: Option<String> },

    #[serde(rename = "round.offered")]
    Offered { command: u64, round: u64 },
    #[serde(rename = "round.withdrawn")]
    Withdrawn { command: u64 },
    #[serde(rename = "round.interrupt")]
    InterruptSent { command: u64, timed_out: bool },
    #[serde(rename = "round.retry")]
    RetryScheduled { due: Millis, same_round: bool },
    #[serde(rename = "command.issued")]
    Issued { command: Command },

    #[serde(rename = "finding.raised")]
    FindingRaised { id: String, finding: Finding },
    #[serde(rename = "finding.gone")]
    FindingGone { id: String },
    #[serde(rename = "finding.accepted")]
    FindingAccepted { id: String },
    /// The last turn is to be judged once more.
    #[serde(rename = "turn.reopened")]
    TurnReopened,
    #[serde(rename = "verification.asked")]
    Asked { fingerprint: Hash },
    #[serde(rename = "verification.dropped")]
    Dropped,
    #[serde(rename = "turn.judged")]
    Judged {
        /// Present for a decoded verdict.
        #[serde(default, skip_serializing_if = "is_default")]
        items: Option<Vec<ItemVerdict>>,
        #[serde(default, skip_serializing_if = "is_default")]
        feedback: Option<String>,
        /// The stall count from now on.
        stalls: u64,
        /// Only findings stand in the way.
        #[serde(default, skip_serializing_if = "is_default")]
        findings_alone: bool,
    },

    #[serde(rename = "loop.set")]
    LoopSet {
        settings: Box<LoopTerms>,
        /// An ended loop that makes room for it.
        evicts: Option<String>,
    },
    #[serde(rename = "loop.stopped")]
    LoopStopped {
        #[serde(rename = "loop")]
        name: String,
        phase: Phase,
        reason: Reason,
    },
    #[serde(rename = "loop.resumed")]
    LoopResumed {
        #[serde(rename = "loop")]
        name: String,
        limits: LoopLimits,
    },
    #[serde(rename = "loop.due")]
    LoopDue {
        #[serde(rename = "loop")]
        name: String,
        #[serde(rename = "due")]
        at: Millis,
    },
    #[serde(rename = "loop.offered")]
    LoopOffered {
        #[serde(rename = "loop")]
        name: String,
        command: u64,
    },
    #[serde(rename = "loop.ran")]
    LoopRan {
        #[serde(rename = "loop")]
        name: String,
        failure: Option<String>,
    },

    #[serde(rename = "usage.recorded")]
    Spent {
        source: Source,
        usage: Usage,
        /// It was for a goal that is no longer the current one, or for none.
        #[serde(default, skip_serializing_if = "is_default")]
        outside_goal: bool,
        /// It was for the loop whose run is going on.
        #[serde(default, skip_serializing_if = "is_default")]
        for_loop: bool,
    },
    /// goalpost itself was down for this long, which no clock counts.
    #[serde(rename = "clock.stopped")]
    Downtime { ms: Millis },
    #[serde(rename = "hold.expired")]
    HoldExpired { hold: String },

    #[serde(rename = "session.attached")]
    Attached { goal: String, baseline: String },
    #[serde(rename = "session.inbox.enqueued")]
    InboxEnqueued { item: String },
    #[serde(rename = "session.inbox.removed")]
    InboxRemoved { item: String },
    /// Has no `event` when the host skipped it, and reported only the turn's end.
    #[serde(rename = "session.execution.started")]
    Started {
        #[serde(default, skip_serializing_if = "is_default")]
        command: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        round: Option<u64>,
        #[serde(rename = "loop", default, skip_serializing_if = "is_default")]
        loop_name: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        item: Option<String>,
    },
    #[serde(rename = "session.tool.finished")]
    ToolFinished {
        call: String,
        tool: String,
        #[serde(default, skip_serializing_if = "is_default")]
        exit_code: Option<i64>,
        #[serde(default, skip_serializing_if = "is_default")]
        changes_files: bool,
        /// Its input and output are stored under this entry's `seq`.
        evidence: bool,
    },
    #[serde(rename = "session.execution.succeeded")]
    Succeeded {
        /// Present if the turn is to be judged. Its diff and checks are then stored under this entry's `seq`.
        digest: Option<TurnDigest>,
    },
    #[serde(rename = "session.execution.failed")]
    Failed { error: String, counts: bool },
    #[serde(rename = "session.execution.interrupted")]
    Interrupted { reason: InterruptedBy },
    #[serde(rename = "session.heartbeat")]
    Heartbeat,
    #[serde(rename = "session.hold.started")]
    HoldStarted { hold: String, why: Option<String>, expires_at: Option<Millis> },
    #[serde(rename = "session.hold.ended")]
    HoldEnded { hold: String },
    #[serde(rename = "session.host.ready")]
    HostReady { loop_kinds: Vec<LoopKind> },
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

/// One item after the rules were applied to the verifier's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemVerdict {
    pub id: String,
    pub met: bool,
    pub reason: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<String>,
}

impl Fact {
    /// Whether the evidence of the event that it records must be stored.
    pub fn keeps_evidence(&self) -> bool {
        matches!(self, Self::ToolFinished { evidence: true, .. } | Self::Succeeded { digest: Some(_) })
    }
}

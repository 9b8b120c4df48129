//! What spans many sessions: counts, usage, bulk writes, webhooks and the deployment's state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::words;
use crate::{Goal, GoalUsage, Loop, Phase, Reason, ReasonCode, SessionId, Source, TenantId, Timestamp};

/// A goal in a list, which for the admin spans tenants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedGoal {
    pub tenant: TenantId,
    #[serde(flatten)]
    pub goal: Goal,
}

/// A loop in a list, which for the admin spans tenants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedLoop {
    pub tenant: TenantId,
    #[serde(flatten)]
    pub open: Loop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoalCount {
    pub phase: Phase,
    /// Null for armed goals.
    pub code: Option<ReasonCode>,
    pub count: u64,
}

/// Current goals by phase and reason. Cleared ones are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoalCounts {
    pub counts: Vec<GoalCount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    pub rounds: u64,
    pub input: u64,
    pub output: u64,
    pub cost_usd: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    /// In UTC.
    #[schemars(extend("format" = "date"))]
    pub day: String,
    pub source: Source,
    /// Null where none was reported.
    pub model: Option<String>,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub usage: Vec<UsageRow>,
    pub total: Spent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeAll {
    pub code: ReasonCode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resumed {
    pub resumed: u64,
    /// Goals that could not be resumed, for example because a limit is still spent.
    pub refused: u64,
    /// The first 100 of those.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub session: SessionId,
    pub detail: String,
}

words! {
    WebhookKind {
        Completed = "goal.completed",
        Blocked = "goal.blocked",
        Cleared = "goal.cleared",
    }
}

/// The body of a webhook, signed as Standard Webhooks describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Webhook {
    #[serde(rename = "type")]
    pub kind: WebhookKind,
    pub timestamp: Timestamp,
    pub data: GoalEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoalEnd {
    pub tenant: TenantId,
    pub session: SessionId,
    pub goal: String,
    pub name: Option<String>,
    pub phase: Phase,
    pub reason: Option<Reason>,
    pub rounds: u64,
    pub usage: GoalUsage,
}

/// The deployment, as its admin sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub version: String,
    pub partitions: Vec<PartitionStatus>,
    /// Null when no verifier answers.
    pub queue: Option<QueueStatus>,
    pub pending_webhooks: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionStatus {
    pub partition: u32,
    /// Null while no driver has its lease.
    pub driver: Option<String>,
    pub lease_expires_at: Option<Timestamp>,
    /// Commits so far by the lane that holds it. A lane holds many partitions, and they share this count.
    pub batches: u64,
}

/// The verifier queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueStatus {
    /// Verifier processes.
    pub workers: u64,
    /// Calls that they can make at once.
    pub slots: u64,
    pub waiting: u64,
    pub running: u64,
    pub oldest_wait_ms: u64,
    /// The busiest tenants.
    pub tenants: Vec<TenantQueue>,
    /// Providers that answered 429, and get fewer calls for now.
    pub slowed_providers: Vec<SlowedProvider>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlowedProvider {
    /// Null for the deployment's verifier.
    pub model: Option<String>,
    /// How much longer it gets no call at all.
    pub paused_ms: u64,
    /// The pace that it was seen to accept.
    pub requests_per_second: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantQueue {
    pub tenant: TenantId,
    pub waiting: u64,
    pub running: u64,
}

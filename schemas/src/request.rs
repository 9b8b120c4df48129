//! What a person may ask of a goal. Unknown fields are refused, so that a typo drops nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// Tells an absent field (outer `None`: keep) from a null one (inner `None`: remove).
pub(crate) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

fn never_lifted<'de, D: Deserializer<'de>>(field: D) -> Result<Option<u64>, D::Error> {
    Option::deserialize(field)?.map(Some).ok_or_else(|| serde::de::Error::custom("this limit cannot be lifted"))
}

/// Changes to limits. An absent field stays as it is; null lifts any but `max_rounds`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LimitChanges {
    #[serde(deserialize_with = "never_lifted", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64", range(min = 1))]
    pub max_rounds: Option<u64>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_stalls: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_failures: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_silence_s: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub round_timeout_s: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<Option<f64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_runtime_s: Option<Option<u64>>,
}

/// The body that sets a goal, which needs `objective`, or edits one, where an absent field stays as it is.
/// In an edit, null removes `name` or `context`, and is refused for any other setting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GoalSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    /// Criteria that must each be met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<Vec<String>>,
    /// Shell commands that the host runs after every turn, and that must exit 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<String>>,
    /// Gitignore-style globs of paths that the diff must not touch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protect: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_when_checks_pass: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<LimitChanges>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub name: Option<Option<String>>,
    /// Text for the agent's prompt. The verifier never sees it.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub context: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
}

/// The body of a write that takes nothing else. A stale revision is refused with 409.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AtRevision {
    pub revision: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    /// Also stop the round that is running.
    pub interrupt: bool,
    pub revision: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    pub limits: Option<LimitChanges>,
    pub revision: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Done {
    pub summary: Option<String>,
    pub revision: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub reason: String,
    pub revision: Option<u64>,
}

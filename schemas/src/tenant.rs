//! Tenants, their settings and their tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::words;

words! {
    Role {
        Admin = "admin",
        Owner = "owner",
        Host = "host",
        Agent = "agent",
        Viewer = "viewer",
    }
}

/// The highest limits that a tenant's goals may have. A default above a ceiling is lowered to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stalls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_silence_s: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_timeout_s: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_runtime_s: Option<u64>,
}

words! {
    /// The protocol that a verifier's provider speaks.
    VerifierApi {
        OpenAi = "openai",
        Anthropic = "anthropic",
    }
}

/// A model that judges turns: the deployment's, or a tenant's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifierSettings {
    /// The API's base, such as `https://api.openai.com/v1`.
    pub url: String,
    pub model: String,
    /// `openai` unless set.
    pub api: Option<VerifierApi>,
    /// Where verifiers find the key: `env:NAME` or `file:PATH`. The key itself is never stored.
    pub key_ref: Option<String>,
    /// The model's context window in tokens; 32,000 unless set.
    pub window: Option<u64>,
    pub input_usd_per_mtok: Option<f64>,
    pub output_usd_per_mtok: Option<f64>,
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
}

/// Where the end of each goal is posted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub url: String,
    /// Where gateways find the signing secret: `env:NAME` or `file:PATH`.
    pub secret_ref: String,
}

/// What an admin sets for one tenant. Null means the deployment's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSettings {
    pub ceilings: Ceilings,
    pub verifier: Option<VerifierSettings>,
    /// Verifications at once.
    pub max_verifications: Option<u64>,
    pub requests_per_second: Option<u64>,
    pub max_body_bytes: Option<u64>,
    /// Days that evidence is kept after its goal ends.
    pub evidence_retention_days: Option<u64>,
    /// Days that a session with nothing in progress is kept after its last input.
    pub session_retention_days: Option<u64>,
    pub webhook: Option<WebhookSettings>,
}

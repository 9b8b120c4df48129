//! Tenants, their settings and their tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::words;
use crate::{SessionId, TenantId, Timestamp};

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

/// In tokens. A smaller window holds the verifier's instructions and little else.
pub const MIN_WINDOW: u64 = 1024;

/// A model that judges turns: the deployment's, or a tenant's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    pub id: TenantId,
    #[serde(flatten)]
    pub settings: TenantSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tenant {
    pub id: TenantId,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub settings: TenantSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantPage {
    pub tenants: Vec<Tenant>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Any but `admin`.
    pub role: Role,
    /// Confines the token to one session. An `agent` token needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// Left out, it lasts as long as the token that mints it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub expires_in_s: Option<u64>,
    /// A label for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// What is kept of a token. Its secret is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub id: String,
    pub role: Role,
    pub session: Option<SessionId>,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    /// The secret, shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TokenPage {
    pub tokens: Vec<TokenInfo>,
    pub next_cursor: Option<String>,
}

/// Who a token is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub role: Role,
    /// Null for the admin.
    pub tenant: Option<TenantId>,
    pub session: Option<SessionId>,
    pub expires_at: Option<Timestamp>,
}

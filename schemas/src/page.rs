//! Signing in to the live page without a lasting token in its address.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stands for the token that asked for it, once, for ten minutes. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageTicket {
    pub ticket: String,
}

/// The token that a ticket stood for.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct RedeemedTicket {
    pub token: String,
}

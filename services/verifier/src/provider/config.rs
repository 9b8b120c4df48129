//! The deployment's verifier, as flags and variables.

use std::time::Duration;

use anyhow::{Context, bail};
use goalpost_schemas::{VerifierApi, VerifierSettings};

use super::{Connections, DEFAULT_WINDOW, Key, MIN_WINDOW, Provider};

/// What to tell a person who has set no verifier.
pub const NOT_CONFIGURED: &str = "no verifier is set: set GOALPOST_VERIFIER_URL (such as https://api.openai.com/v1), \
                                  GOALPOST_VERIFIER_MODEL and, if it needs one, GOALPOST_VERIFIER_API_KEY";

#[derive(Clone, Debug, clap::Args)]
pub struct ProviderConfig {
    /// The base of the verifier's API, such as https://api.openai.com/v1
    #[arg(id = "verifier-url", long, env = "GOALPOST_VERIFIER_URL", value_name = "URL", hide_env_values = true)]
    pub url: Option<String>,
    /// The model that judges turns
    #[arg(id = "verifier-model", long, env = "GOALPOST_VERIFIER_MODEL", value_name = "NAME")]
    pub model: Option<String>,
    /// Its API key. Use the variable: other users can read a command line
    #[arg(
        id = "verifier-api-key",
        long,
        env = "GOALPOST_VERIFIER_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub api_key: Option<Key>,
    /// The protocol, openai or anthropic [default: anthropic for api.anthropic.com, else openai]
    #[arg(id = "verifier-api", long, env = "GOALPOST_VERIFIER_API", value_name = "API")]
    pub api: Option<VerifierApi>,
    /// The model's context window. Evidence is cut to fit it
    #[arg(id = "verifier-window", long, env = "GOALPOST_VERIFIER_WINDOW", value_name = "TOKENS")]
    #[arg(default_value_t = DEFAULT_WINDOW, value_parser = clap::value_parser!(u64).range(MIN_WINDOW..))]
    pub window: u64,
    /// The price of a million input tokens
    #[arg(id = "verifier-input-usd-per-mtok", long, env = "GOALPOST_VERIFIER_INPUT_USD_PER_MTOK", value_name = "USD")]
    pub input_usd_per_mtok: Option<f64>,
    /// The price of a million output tokens
    #[arg(
        id = "verifier-output-usd-per-mtok",
        long,
        env = "GOALPOST_VERIFIER_OUTPUT_USD_PER_MTOK",
        value_name = "USD"
    )]
    pub output_usd_per_mtok: Option<f64>,
    /// The provider's request quota, shared by all verifier processes
    #[arg(id = "verifier-requests-per-minute", long, env = "GOALPOST_VERIFIER_REQUESTS_PER_MINUTE", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub requests_per_minute: Option<u64>,
    /// The provider's token quota, shared by all verifier processes
    #[arg(id = "verifier-tokens-per-minute", long, env = "GOALPOST_VERIFIER_TOKENS_PER_MINUTE", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub tokens_per_minute: Option<u64>,
    /// How long one call may take
    #[arg(id = "verifier-timeout", long, env = "GOALPOST_VERIFIER_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "5m", value_parser = crate::config::positive_duration)]
    pub timeout: Duration,
}

impl ProviderConfig {
    /// The verifier that these settings name, if they name one.
    pub fn provider(&self) -> anyhow::Result<Option<Provider>> {
        self.provider_on(&Connections::new(self.timeout))
    }

    pub(crate) fn provider_on(&self, connections: &Connections) -> anyhow::Result<Option<Provider>> {
        let Some(url) = given(&self.url) else { return Ok(None) };
        let Some(model) = given(&self.model) else {
            bail!("GOALPOST_VERIFIER_URL is set, so GOALPOST_VERIFIER_MODEL must name the model that judges turns");
        };
        let settings = VerifierSettings {
            url,
            model,
            api: self.api,
            key_ref: None,
            window: Some(self.window),
            input_usd_per_mtok: self.input_usd_per_mtok,
            output_usd_per_mtok: self.output_usd_per_mtok,
            requests_per_minute: self.requests_per_minute,
            tokens_per_minute: self.tokens_per_minute,
        };
        let provider = Provider::new(&settings, self.api_key.clone(), connections);
        provider.map(Some).context("the GOALPOST_VERIFIER_* settings are not usable")
    }
}

/// Compose files and charts pass an unset variable as an empty one.
fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
}

//! The flags that say what load to offer, and where.

use std::net::SocketAddr;

use anyhow::Context;
use goalpost_loadtest::{ProviderSettings, Scenario, Setting, Target, library};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use crate::exit;
use crate::settings::{ADMIN_TOKEN, variable};

#[derive(clap::Args)]
#[command(next_help_heading = "The load")]
pub struct Load {
    /// A shipped scenario, or a scenario file
    #[arg(default_value = "baseline")]
    scenario: String,
    /// Turns a second, sent whether or not earlier ones were answered
    #[arg(long, conflicts_with = "sessions")]
    rate: Option<f64>,
    /// A fixed number of sessions, each waiting for its answer
    #[arg(long)]
    sessions: Option<usize>,
    /// How long to measure, after the ramp
    #[arg(long)]
    duration: Option<humantime::Duration>,
    /// Send the hosts' events through NATS
    #[arg(long)]
    nats: bool,
    /// Change any field of the scenario, such as llm.latency=5s; with no value, remove it
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<String>,
}

impl Load {
    /// The scenario with the flags, and then `more`, applied.
    pub fn scenario(&self, more: &[String]) -> anyhow::Result<Scenario> {
        let flags = [
            self.rate.map(|rate| vec![format!("rate={rate:?}"), "sessions=".into(), "goals=".into()]),
            self.sessions.map(|sessions| vec![format!("sessions={sessions}"), "rate=".into()]),
            self.duration.map(|duration| vec![format!("duration={duration}"), "goals=".into()]),
            self.nats.then(|| vec!["transport=nats".into()]),
        ];
        let changes = [flags.into_iter().flatten().flatten().collect(), self.set.clone(), more.to_vec()].concat();
        library::load(&self.scenario, &changes).map_err(exit::usage)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "A deployment of your own")]
pub struct Place {
    /// Load these gateways, with GOALPOST_ADMIN_TOKEN, in place of a local deployment. GOALPOST_NATS_URL is read for
    /// --nats, and GOALPOST_DATABASE_URL for Postgres's figures
    #[arg(long, global = true, value_delimiter = ',')]
    url: Vec<String>,
    /// Where the scripted LLM listens
    #[arg(long, global = true, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    llm_listen: SocketAddr,
    /// Where the deployment's verifiers reach it, such as http://10.0.0.5:9000
    #[arg(long, global = true, value_name = "URL")]
    llm_url: Option<String>,
    /// Pass the LLM's calls on to this OpenAI-compatible provider, with GOALPOST_VERIFIER_API_KEY
    #[arg(long, global = true, value_name = "URL", help_heading = PROVIDER)]
    #[arg(requires_all = ["provider_model", "max_spend", "input_price", "output_price"])]
    provider_url: Option<String>,
    /// Its model
    #[arg(long, global = true, value_name = "MODEL", help_heading = PROVIDER, requires = "provider_url")]
    provider_model: Option<String>,
    /// End the run before it could cost more
    #[arg(long, global = true, value_name = "USD", value_parser = positive, help_heading = PROVIDER)]
    max_spend: Option<f64>,
    /// The price of a million input tokens
    #[arg(long, global = true, value_name = "USD", value_parser = positive, help_heading = PROVIDER)]
    input_price: Option<f64>,
    /// The price of a million output tokens
    #[arg(long, global = true, value_name = "USD", value_parser = positive, help_heading = PROVIDER)]
    output_price: Option<f64>,
}

const PROVIDER: &str = "A real provider";

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("expected a number above 0")
}

impl Place {
    pub fn setting(&self, progress: ProgressBar, interrupted: CancellationToken) -> anyhow::Result<Setting> {
        Ok(Setting {
            program: std::env::current_exe().context("cannot find this program")?,
            remote: (!self.url.is_empty()).then(|| self.remote()).transpose()?,
            llm_listen: self.llm_listen,
            llm_origin: self.llm_url.clone(),
            provider: self.provider(),
            progress,
            interrupted,
        })
    }

    pub fn is_local_and_scripted(&self) -> bool {
        self.url.is_empty() && self.provider_url.is_none()
    }

    pub fn has_provider(&self) -> bool {
        self.provider_url.is_some()
    }

    fn remote(&self) -> anyhow::Result<Target> {
        let admin_token = variable(ADMIN_TOKEN).ok_or_else(|| exit::usage(format!("--url needs {ADMIN_TOKEN}")))?;
        let nats = variable("GOALPOST_NATS_URL").map(|_| from_environment()).transpose()?;
        let database = variable("GOALPOST_DATABASE_URL").map(|_| from_environment()).transpose()?;
        Ok(Target { urls: self.url.clone(), admin_token, nats, database })
    }

    fn provider(&self) -> Option<ProviderSettings> {
        Some(ProviderSettings {
            url: self.provider_url.clone()?,
            model: self.provider_model.clone()?,
            key: variable("GOALPOST_VERIFIER_API_KEY"),
            input_usd_per_mtok: self.input_price?,
            output_usd_per_mtok: self.output_price?,
            max_spend_usd: self.max_spend?,
        })
    }
}

/// A server's settings, read from their variables alone.
fn from_environment<Config: clap::Args>() -> anyhow::Result<Config> {
    let matches = Config::augment_args(clap::Command::new("goalpost")).try_get_matches_from(["goalpost"]);
    matches.and_then(|matches| Config::from_arg_matches(&matches)).map_err(exit::usage)
}

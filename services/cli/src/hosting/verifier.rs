//! Who will judge this host's turns.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, FromArgMatches};
use goalpost_host::Agent;
use goalpost_host::loan::Loan;
use goalpost_local::DataDir;
use goalpost_schemas::{SessionId, SessionKey};
use goalpost_verifier::{Provider, ProviderConfig};

use crate::connection::{Connection, LOCAL_TENANT};
use crate::exit::usage;

pub enum Verifier {
    /// Whichever the server at `GOALPOST_URL` has for this tenant.
    Servers,
    /// The local stack's, in words.
    Named(String),
    /// The local stack has none, so it asks the agent's model. It finds it through this folder.
    AgentsOwn(PathBuf),
}

/// The verifier that the environment names. A local stack that is started from here will use it.
pub fn named_provider() -> Result<Option<Provider>> {
    let command = crate::settings::without_empty_variables(ProviderConfig::augment_args(clap::Command::default()));
    let first_line = |error: clap::Error| usage(error.to_string().lines().next().unwrap_or_default());
    let matches = command.try_get_matches_from(["goalpost"]).map_err(first_line)?;
    ProviderConfig::from_arg_matches(&matches)?.provider().map_err(usage)
}

impl Verifier {
    /// Where a local stack looks for the verifiers of single sessions.
    pub fn folder(data_dir: &DataDir) -> PathBuf {
        data_dir.path().join("verifiers")
    }

    /// Refuses a running stack that would send evidence elsewhere than the environment says.
    pub fn of(connection: &Connection) -> Result<Self> {
        let Some(local) = &connection.local else { return Ok(Self::Servers) };
        let stacks = local.running.verifier.clone();
        if let Some(named) = named_provider()?.map(|provider| provider.describe())
            && stacks.as_ref() != Some(&named)
        {
            return Err(usage(format!(
                "the local stack (process {}) is running with {}, not with {named}; stop what uses it, or choose \
                 another --data-dir",
                local.running.pid,
                stacks.as_deref().unwrap_or("no verifier"),
            )));
        }
        Ok(stacks.map_or_else(|| Self::AgentsOwn(Self::folder(&local.data_dir)), Self::Named))
    }

    /// Whether turns of this agent can be judged at all.
    pub fn serves(&self, agent: &dyn Agent) -> bool {
        !matches!(self, Self::AgentsOwn(_)) || agent.model().is_some()
    }

    /// Lends the agent's model to the stack, if that is who verifies.
    pub async fn borrow_from(&self, agent: &dyn Agent, session: &SessionId) -> Result<Option<Loan>> {
        let (Self::AgentsOwn(folder), Some(model)) = (self, agent.model()) else { return Ok(None) };
        let tenant = LOCAL_TENANT.parse().map_err(anyhow::Error::msg)?;
        Loan::start(model, folder, SessionKey::of(&tenant, session)).await.map(Some)
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Servers => "the one that the server has for your tenant",
            Self::Named(name) => name,
            Self::AgentsOwn(_) => {
                "the agent's own model, in a fresh conversation (set GOALPOST_VERIFIER_URL and \
                 GOALPOST_VERIFIER_MODEL for another)"
            }
        })
    }
}

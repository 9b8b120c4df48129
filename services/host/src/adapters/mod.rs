//! One adapter for each agent.

mod acp;
pub mod claude;
mod codex;
pub mod opencode;
mod piped;

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::{Agent, Launch};

/// An agent that can be started, as `--agent` names it.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentKind {
    Opencode,
    Codex,
    /// Any program that speaks the Agent Client Protocol. No shell runs it.
    Acp {
        program: String,
        args: Vec<String>,
    },
}

impl FromStr for AgentKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim() {
            "opencode" => Ok(Self::Opencode),
            "codex" => Ok(Self::Codex),
            other => {
                let command = other.strip_prefix("acp:").ok_or("the agents are opencode, codex and acp:COMMAND")?;
                let mut words = shlex::split(command).ok_or("the command has an open quote")?.into_iter();
                let program = words.next().ok_or("name a command, as in \"acp:opencode acp\"")?;
                Ok(Self::Acp { program, args: words.collect() })
            }
        }
    }
}

impl std::fmt::Display for AgentKind {
    /// As [`FromStr`] reads it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Opencode => f.write_str("opencode"),
            Self::Codex => f.write_str("codex"),
            Self::Acp { program, args } => {
                let words = std::iter::once(program).chain(args).map(String::as_str);
                write!(f, "acp:{}", shlex::try_join(words).map_err(|_| std::fmt::Error)?)
            }
        }
    }
}

impl AgentKind {
    /// The program, or one line that says how to get it.
    pub fn locate(&self) -> Result<PathBuf> {
        let (program, remedy) = match self {
            Self::Opencode => ("opencode", "install it with `npm install -g opencode-ai`"),
            Self::Codex => ("codex", "install it with `npm install -g @openai/codex`"),
            Self::Acp { program, .. } => (program.as_str(), "install it, or give its path"),
        };
        which::which(program).map_err(|_| anyhow!("the agent `{program}` is not on PATH; {remedy}"))
    }

    pub async fn launch(&self, launch: Launch) -> Result<Arc<dyn Agent>> {
        let program = self.locate()?;
        match self {
            Self::Opencode => opencode::launch(&program, launch).await,
            Self::Codex => codex::launch(&program, launch).await,
            Self::Acp { args, .. } => acp::launch(&program, args, launch).await,
        }
    }
}

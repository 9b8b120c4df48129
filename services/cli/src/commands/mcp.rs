//! `goalpost mcp`: the agent's tools for any MCP client.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use goalpost_host::Toolbox;
use goalpost_host::mcp::{self, Caller};
use goalpost_schemas::SessionId;
use serde_json::Value;

use crate::connection::{Start, Target};
use crate::hosting::Directory;

#[derive(clap::Args)]
pub struct Args {
    /// The one session that the tools act on [default: that of the last goal set in this directory]
    #[arg(long, short, env = "GOALPOST_SESSION", value_name = "ID", allow_hyphen_values = true)]
    session: Option<SessionId>,
    /// Pass everything on to the host that listens here, which needs no token
    #[arg(long, hide = true)]
    socket: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    match args.socket.clone() {
        Some(socket) => mcp::relay(&socket).await?,
        None => mcp::serve(Arc::new(args), tokio::io::stdin(), tokio::io::stdout()).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Connects for each call, so that the agent starts, and goes on working, while goalpost is down.
#[async_trait::async_trait]
impl Caller for Args {
    async fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        let call = async {
            let session = match &self.session {
                Some(session) => session.clone(),
                None => {
                    Directory::here(&self.target)?.last_session()?.context("no goal was set in this directory")?.session
                }
            };
            let connection = self.target.connect(Start::IfUsedBefore).await?;
            anyhow::Ok(Toolbox::new(&connection.client.session(session)).call(name, input).await)
        };
        call.await.unwrap_or_else(|error| Err(format!("{error:#}")))
    }
}

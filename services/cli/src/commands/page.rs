//! `goalpost page`: a fresh way in to the live page.

use std::process::ExitCode;

use goalpost_schemas::SessionId;
use serde_json::json;

use crate::connection::Start;
use crate::output::remark;
use crate::scope::Scope;

#[derive(clap::Args)]
pub struct Args {
    /// Open this session's goal instead of the list
    #[arg(long, short, value_name = "ID", allow_hyphen_values = true)]
    session: Option<SessionId>,
    /// Sign in as the admin, who sees tenants, partitions and the verifier queue
    #[arg(long)]
    admin: bool,
    #[command(flatten)]
    scope: Scope,
}

pub async fn run(Args { session, admin, scope }: Args) -> anyhow::Result<ExitCode> {
    let connection = match admin && scope.tenant.is_none() {
        true => scope.target.connect_as_admin(Start::IfUsedBefore).await?,
        false => scope.connect(Start::IfUsedBefore).await?,
    };
    let address = connection.client.page_address(session.as_ref()).await?;
    scope.format.show(&json!({"url": address}), |_| address.clone())?;
    remark("This address signs in once, within ten minutes.");
    if connection.local.as_ref().is_some_and(|local| local.running.until_unused) && console::Term::stdout().is_term() {
        remark("Keeping the local stack up for the page. Press Ctrl-C when you have finished.");
        tokio::signal::ctrl_c().await?;
    }
    Ok(ExitCode::SUCCESS)
}

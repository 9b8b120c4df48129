//! `goalpost token`: mint, list and revoke a tenant's tokens.

use std::process::ExitCode;

use goalpost_client::Client;
use goalpost_schemas::{Identity, NewToken, Role, SessionId, TenantId, Timestamp, TokenInfo, TokenPage};
use serde_json::json;

use crate::connection::Start;
use crate::exit::usage;
use crate::goal_flags::seconds;
use crate::output::{brief, harmless, moment, remark, table};
use crate::scope::Scope;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Mint a token and print it, this once
    Create {
        /// owner, host, viewer, or agent with --session
        #[arg(long)]
        role: Role,
        /// Confine it to this session
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        session: Option<SessionId>,
        /// How long it lasts, such as 12h or 90d
        #[arg(long, value_name = "DURATION", value_parser = seconds)]
        expires_in: Option<u64>,
        /// A label for people
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tenant's tokens, without their secrets
    #[command(visible_alias = "ls")]
    List,
    /// Revoke a token, everywhere within five seconds
    Revoke {
        /// Its id, as `list` shows it
        id: String,
    },
    /// Show whose token GOALPOST_TOKEN is
    Whoami,
}

pub async fn run(Args { verb, scope }: Args) -> anyhow::Result<ExitCode> {
    let connection = scope.connect(Start::IfUsedBefore).await?;
    let (client, format) = (&connection.client, scope.format);
    let identity = client.whoami().await?;
    let tenant = scope.tenant.as_ref().or(identity.tenant.as_ref());
    let tenant = tenant.ok_or_else(|| usage("the admin's token belongs to no tenant: name one with --tenant"));
    match verb {
        Verb::Create { role, session, expires_in: expires_in_s, name } => {
            let issued = client.create_token(tenant?, &NewToken { role, session, expires_in_s, name }).await?;
            remark(format_args!("Token {} ({role}) is shown only this once.", harmless(&issued.info.id)));
            format.show(&issued, |issued| harmless(&issued.token))?;
        }
        Verb::List => format.show(&every_token(client, tenant?).await?, describe_all)?,
        Verb::Revoke { id } => {
            client.revoke_token(tenant?, &id).await?;
            format.show(&json!({"revoked": id}), |_| format!("Revoked token {}.", harmless(&id)))?;
        }
        Verb::Whoami => format.show(&identity, describe_identity)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn every_token(client: &Client, tenant: &TenantId) -> anyhow::Result<TokenPage> {
    let mut all = client.tokens(tenant, None).await?;
    while let Some(cursor) = all.next_cursor.take() {
        let TokenPage { tokens, next_cursor } = client.tokens(tenant, Some(&cursor)).await?;
        all.tokens.extend(tokens);
        all.next_cursor = next_cursor;
    }
    Ok(all)
}

fn describe_all(page: &TokenPage) -> String {
    let row = |token: &TokenInfo| {
        let name = brief(token.name.as_deref().unwrap_or_default(), 60);
        [harmless(&token.id), token.role.to_string(), reach(&token.session), expiry(token.expires_at), name]
    };
    table(["ID", "ROLE", "SESSION", "EXPIRES (UTC)", "NAME"], page.tokens.iter().map(row))
}

fn describe_identity(identity: &Identity) -> String {
    let tenant = identity.tenant.as_ref().map_or("any".into(), TenantId::to_string);
    let row = [identity.role.to_string(), tenant, reach(&identity.session), expiry(identity.expires_at)];
    table(["ROLE", "TENANT", "SESSION", "EXPIRES (UTC)"], [row])
}

fn reach(session: &Option<SessionId>) -> String {
    session.as_ref().map_or("any".into(), |session| harmless(session.as_str()))
}

fn expiry(at: Option<Timestamp>) -> String {
    at.map_or("never".into(), moment)
}

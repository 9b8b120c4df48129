//! `goalpost doctor`

use std::ffi::OsStr;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use console::style;
use goalpost_bus::Bus;
use goalpost_client::Patience;
use goalpost_host::adapters::AgentKind;
use goalpost_local::{DataDir, find_nats, find_postgres};
use goalpost_schemas::Role;
use goalpost_store::Store;
use goalpost_verifier::{NOT_CONFIGURED, ProviderConfig};
use serde::Serialize;

use crate::connection::{Start, Target};
use crate::exit;
use crate::output::{Format, brief, table};

/// How long one dependency gets. A first start of an agent is slow.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_DETAIL_BYTES: usize = 500;

#[derive(clap::Args)]
#[command(mut_arg("database_url", |url| url.required(false)), mut_arg("nats_url", |url| url.required(false)))]
pub struct Args {
    /// The agent to try: opencode, codex or acp:COMMAND
    #[arg(long, env = "GOALPOST_AGENT", value_name = "NAME", default_value = "opencode")]
    agent: AgentKind,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
    #[command(flatten, next_help_heading = "Postgres")]
    postgres: Option<goalpost_store::Config>,
    #[command(flatten, next_help_heading = "NATS")]
    nats: Option<goalpost_bus::Config>,
    #[command(flatten)]
    verifier: ProviderConfig,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    ok: bool,
    /// What was found, or what is wrong and how to fix it.
    detail: String,
}

async fn examine(name: &'static str, check: impl Future<Output = Result<String>>) -> Finding {
    let result = tokio::time::timeout(TIMEOUT, check).await.unwrap_or_else(|_| Err(anyhow!("no answer for a minute")));
    Finding { name, ok: result.is_ok(), detail: result.unwrap_or_else(|error| format!("{error:#}")) }
}

/// The settings say what this machine is: a server, a client of one, or a machine with its own local stack.
pub async fn run(args: Args) -> Result<ExitCode> {
    let mut findings = Vec::new();
    if args.postgres.is_some() || args.nats.is_some() {
        findings.push(examine("Postgres", database(args.postgres.as_ref())).await);
        findings.push(examine("NATS", bus(args.nats.as_ref())).await);
        findings.push(examine("verifier", verifier(&args.verifier, Some("none; each tenant needs its own"))).await);
    } else {
        let git = async { version("git").await.context("install git") };
        findings.push(examine("git", git).await);
        findings.push(examine("agent", agent(&args.agent)).await);
    }
    if args.target.url.is_some() {
        findings.push(examine("goalpost", deployment(&args.target)).await);
    } else if args.postgres.is_none() && args.nats.is_none() {
        findings.push(examine("Postgres", async { version(find_postgres(None)?.join("postgres")).await }).await);
        findings.push(examine("NATS", async { version(find_nats()?).await }).await);
        findings.push(examine("local stack", local_stack(&args.target)).await);
        // An ACP agent has no way to lend its model.
        let lends_model = !matches!(args.agent, AgentKind::Acp { .. });
        let own_model = lends_model.then_some("the agent's own model; set GOALPOST_VERIFIER_URL to use another");
        findings.push(examine("verifier", verifier(&args.verifier, own_model)).await);
    }
    args.format.show(&findings, |findings| table(["", "NEEDS", "DETAIL"], findings.iter().map(row)))?;
    Ok(if findings.iter().all(|finding| finding.ok) { ExitCode::SUCCESS } else { exit::INFRASTRUCTURE.into() })
}

fn row(finding: &Finding) -> [String; 3] {
    let mark = if finding.ok { style("ok").green() } else { style("FIX").red() };
    [mark.to_string(), finding.name.to_owned(), brief(&finding.detail, MAX_DETAIL_BYTES)]
}

async fn version(program: impl AsRef<OsStr>) -> Result<String> {
    let name = program.as_ref().display();
    let mut command = tokio::process::Command::new(&program);
    for variable in goalpost_host::secrets::own_variables() {
        command.env_remove(variable);
    }
    let output = command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} does not run: {}", String::from_utf8_lossy(&output.stderr));
    Ok(format!("{} ({name})", String::from_utf8_lossy(&output.stdout).trim()))
}

async fn agent(kind: &AgentKind) -> Result<String> {
    let program = kind.locate()?;
    // An arbitrary program may do anything with a flag that it does not know.
    if matches!(kind, AgentKind::Acp { .. }) { Ok(program.display().to_string()) } else { version(program).await }
}

async fn verifier(config: &ProviderConfig, if_none: Option<&str>) -> Result<String> {
    let Some(provider) = config.provider()? else { return if_none.map(str::to_owned).context(NOT_CONFIGURED) };
    provider.reach().await?;
    Ok(format!("{} answers (its key and model are first tried by a verification)", provider.describe()))
}

async fn database(config: Option<&goalpost_store::Config>) -> Result<String> {
    let store = Store::connect(config.context("set GOALPOST_DATABASE_URL")?).await?;
    store.check_schema().await?;
    Ok(format!("up to date, with {} partitions", store.partitions().await?.len()))
}

async fn bus(config: Option<&goalpost_bus::Config>) -> Result<String> {
    let bus = Bus::connect(config.context("set GOALPOST_NATS_URL")?).await?;
    Ok(format!("version {}", bus.client().server_info().version))
}

async fn deployment(target: &Target) -> Result<String> {
    let client = target.connect(Start::IfUsedBefore).await?.client.with_patience(Patience::None);
    client.ready().await?;
    let identity = client.whoami().await.context("GOALPOST_TOKEN does not work")?;
    if identity.role == Role::Admin {
        ensure!(client.status().await?.queue.is_some(), "no verifier process answers; start `goalpost serve verifier`");
    }
    let tenant = identity.tenant.map(|tenant| format!(" of the tenant {tenant}")).unwrap_or_default();
    Ok(format!("{} is ready; the token is {}{tenant}", client.url(), identity.role))
}

async fn local_stack(target: &Target) -> Result<String> {
    let data_dir: DataDir = target.data_dir.resolve()?;
    let path = data_dir.path();
    if let Some(running) = data_dir.running()? {
        goalpost_client::Client::new(&running.url, &running.owner_token)?.ready().await?;
        return Ok(format!("ready at {}, with its data in {}", running.url, path.display()));
    }
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let is_writable = nearest.is_dir() && nix::unistd::access(nearest, nix::unistd::AccessFlags::W_OK).is_ok();
    ensure!(is_writable, "cannot write in {}; set GOALPOST_DATA_DIR to another folder", nearest.display());
    Ok(format!("starts when it is needed, with its data in {}", path.display()))
}

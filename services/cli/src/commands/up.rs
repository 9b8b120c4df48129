//! `goalpost up`

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use goalpost_client::Client;
use goalpost_local::{DataDir, Nats, Postgres, Running};
use goalpost_schemas::{NewTenant, NewToken, Role, TenantId};
use goalpost_store::Store;
use goalpost_verifier::NOT_CONFIGURED;
use tokio_util::sync::CancellationToken;

use crate::connection::{DataDirFlag, LOCAL_TENANT};
use crate::exit;
use crate::output::remark;
use crate::server::{Configs, ListenFlag, OperationsFlag, Services};

/// Long enough for a stack that was just killed to be gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// Long enough for another stack to finish starting or stopping.
const BACKGROUND_LOCK_PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    data_dir: DataDirFlag,
    #[command(flatten)]
    listen: ListenFlag,
    #[command(flatten)]
    operations: OperationsFlag,
    /// Stop when no command is using the stack. Commands that start it in the background set this
    #[arg(long, hide = true)]
    until_unused: bool,
    #[command(flatten)]
    services: Configs,
}

pub async fn run(Args { data_dir, listen, operations, until_unused, mut services }: Args) -> Result<ExitCode> {
    if let Some(open) = [listen.listen, operations.operations_listen].iter().find(|address| !address.ip().is_loopback())
    {
        return Err(exit::usage(format!("`up` listens on loopback only, not {open}; `goalpost serve` serves others")));
    }
    services.gateway.check().map_err(exit::usage)?;
    let verifier = services.verifier.provider.provider().map_err(exit::usage)?.map(|provider| provider.describe());
    goalpost_local::find_servers()?;
    let stop = crate::signals::stop_signal()?;
    let data_dir = data_dir.resolve()?;
    let own = data_dir.own(if until_unused { BACKGROUND_LOCK_PATIENCE } else { LOCK_PATIENCE });
    let Some(owned) = stop.run_until_cancelled(own).await else { return Ok(ExitCode::SUCCESS) };
    owned?.keep_until_exit();
    let (api, operations) = (listen.bind()?, operations.bind()?);

    let admin_token = services.gateway.admin_token.take().map_or_else(|| data_dir.admin_token(), Ok)?;
    services.gateway.admin_token = Some(admin_token.clone());
    services.verifier.session_verifiers.get_or_insert(crate::hosting::Verifier::folder(&data_dir));
    let (mut postgres, mut nats) = (data_dir.postgres()?, data_dir.nats()?);
    let running = Running {
        pid: std::process::id(),
        url: format!("http://{}", api.local_addr()?),
        operations_url: format!("http://{}", operations.local_addr()?),
        admin_token,
        owner_token: String::new(),
        database_url: postgres.url(),
        nats_url: nats.url(),
        verifier,
        until_unused,
    };
    let start = async {
        let (store, ()) = tokio::try_join!(start_database(&mut postgres), nats.start())?;
        let bus = goalpost_bus::Config { nats_url: nats.url(), ..Default::default() };
        Services::start(services.roles(api), store, &bus, operations).await
    };
    let outcome = match stop.run_until_cancelled(start).await.transpose() {
        Ok(Some(services)) => services.run_until(serve(&data_dir, running, &mut postgres, &mut nats, &stop)).await,
        not_started => not_started.map(drop),
    };
    let stopped = tokio::try_join!(postgres.stop(), nats.stop());
    outcome.and(stopped).map(|_| ExitCode::SUCCESS)
}

async fn start_database(postgres: &mut Postgres) -> Result<Store> {
    postgres.start().await?;
    let store = Store::connect(&goalpost_store::Config::new(postgres.url())).await?;
    store.migrate(None).await?;
    store.end_leases().await?;
    Ok(store)
}

/// Returns when it is time to stop.
async fn serve(
    data_dir: &DataDir,
    mut running: Running,
    postgres: &mut Postgres,
    nats: &mut Nats,
    stop: &CancellationToken,
) -> Result<()> {
    let open = async {
        running.owner_token = owner_token(data_dir, &running).await.context("cannot set up the local tenant")?;
        let _announced = data_dir.announce(&running)?;
        if running.until_unused {
            return data_dir.until_unused().await.map(goalpost_local::Hold::keep_until_exit);
        }
        greet(data_dir, &running).await?;
        std::future::pending().await
    };
    tokio::select! {
        () = stop.cancelled() => Ok(()),
        outcome = open => outcome,
        Err(error) = postgres.keep_running() => Err(error),
        Err(error) = nats.keep_running() => Err(error),
    }
}

/// The saved token while it works, and otherwise a new one.
async fn owner_token(data_dir: &DataDir, running: &Running) -> Result<String> {
    if let Some(token) = data_dir.owner_token()?.filter(|token| !token.is_empty()) {
        match Client::new(&running.url, &token)?.whoami().await {
            Ok(_) => return Ok(token),
            Err(error) if error.status() == Some(401) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let admin = Client::new(&running.url, &running.admin_token)?;
    let tenant: TenantId = LOCAL_TENANT.parse().map_err(anyhow::Error::msg)?;
    match admin.create_tenant(&NewTenant { id: tenant.clone(), settings: Default::default() }).await {
        Err(error) if error.status() != Some(409) => return Err(error.into()),
        _ => {}
    }
    let request = NewToken { role: Role::Owner, session: None, expires_in_s: None, name: Some("local user".into()) };
    let token = admin.create_token(&tenant, &request).await?.token;
    data_dir.save_owner_token(&token)?;
    Ok(token)
}

async fn greet(data_dir: &DataDir, running: &Running) -> Result<()> {
    // A link that signs in is for a person at a terminal, never for a log.
    let page = match std::io::stderr().is_terminal() {
        true => Client::new(&running.url, &running.owner_token)?.page_address(None).await?,
        false => format!("{}/ (`goalpost page` signs you in)", running.url),
    };
    remark(format_args!(
        "goalpost is ready at {}\n  page      {page}\n  metrics   {}/metrics\n  data      {}\n  token     {}\n  verifier  {}",
        running.url,
        running.operations_url,
        data_dir.path().display(),
        data_dir.owner_token_path().display(),
        running.verifier.as_deref().unwrap_or(NOT_CONFIGURED),
    ));
    Ok(())
}

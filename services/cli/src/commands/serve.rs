//! `goalpost serve`

use std::process::ExitCode;

use anyhow::Result;
use goalpost_store::Store;

use crate::exit;
use crate::server::{self, ListenFlag, OperationsFlag, Roles, Services};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value per process")]
enum Role {
    /// The HTTP API and the live page
    Gateway {
        #[command(flatten)]
        listen: ListenFlag,
        #[command(flatten)]
        common: Common,
        #[command(flatten, next_help_heading = "Gateway")]
        gateway: goalpost_gateway::Config,
    },
    /// Applies each session's inputs, and commits them
    Driver {
        #[command(flatten)]
        common: Common,
        #[command(flatten, next_help_heading = "Driver")]
        driver: goalpost_driver::Config,
    },
    /// Queues verifications, and calls the model
    Verifier {
        #[command(flatten)]
        common: Common,
        #[command(flatten, next_help_heading = "Verifier")]
        verifier: goalpost_verifier::Config,
    },
    /// All three in one process
    All {
        #[command(flatten)]
        listen: ListenFlag,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        services: server::Configs,
    },
}

#[derive(clap::Args)]
#[group(skip)]
struct Common {
    #[command(flatten)]
    operations: OperationsFlag,
    #[command(flatten, next_help_heading = "Postgres")]
    postgres: goalpost_store::Config,
    #[command(flatten, next_help_heading = "NATS")]
    nats: goalpost_bus::Config,
}

impl Args {
    /// The service's name in traces.
    pub fn name(&self) -> &'static str {
        match self.role {
            Role::Gateway { .. } => "goalpost-gateway",
            Role::Driver { .. } => "goalpost-driver",
            Role::Verifier { .. } => "goalpost-verifier",
            Role::All { .. } => "goalpost",
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let stop = crate::signals::stop_signal()?;
    let (common, roles) = match args.role {
        Role::Gateway { listen, common, gateway } => {
            (common, Roles { gateway: Some((gateway, listen.bind()?)), ..Roles::default() })
        }
        Role::Driver { common, driver } => (common, Roles { driver: Some(driver), ..Roles::default() }),
        Role::Verifier { common, verifier } => (common, Roles { verifier: Some(verifier), ..Roles::default() }),
        Role::All { listen, common, services } => (common, services.roles(listen.bind()?)),
    };
    roles.check().map_err(exit::usage)?;
    let operations = common.operations.bind()?;
    let api = roles.gateway.as_ref().map(|(_, listener)| listener.local_addr()).transpose()?;
    let operations_address = operations.local_addr()?;
    let start = async {
        let store = Store::connect(&common.postgres).await?;
        store.check_schema().await?;
        Services::start(roles, store, &common.nats, operations).await
    };
    let Some(services) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(ExitCode::SUCCESS) };
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, api = api.map(tracing::field::display), operations = %operations_address, "started");
    services
        .run_until(async {
            stop.cancelled().await;
            Ok(())
        })
        .await?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

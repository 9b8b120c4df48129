//! Postgres and NATS alone, with one `goalpost serve` process per service.

use goalpost_local::{Nats, Postgres, Process, free_port};
use tempfile::TempDir;
use tokio::process::Command;

use crate::program::{Log, owned};
use crate::{eventually, goalpost, http, outcome, scratch};

/// Stop, kill and start either server as the test needs. Both keep their addresses.
pub struct Deployment {
    pub postgres: Postgres,
    pub nats: Nats,
    home: TempDir,
}

/// One `goalpost serve` process.
pub struct Service {
    pub process: Process,
    /// Where a gateway listens.
    pub url: String,
    /// Serves `/metrics`, `/healthz` and `/readyz`.
    pub operations_url: String,
    log: Log,
}

impl Deployment {
    /// Both servers, with no tables yet. This needs no `goalpost` binary.
    pub async fn empty() -> Self {
        let home = scratch();
        let mut postgres = Postgres::new(&home.path().join("postgres")).unwrap();
        let mut nats = Nats::new(&home.path().join("nats")).unwrap();
        tokio::try_join!(postgres.start(), nats.start()).unwrap();
        Self { postgres, nats, home }
    }

    /// Both servers, after `goalpost migrate`.
    pub async fn start() -> Self {
        let deployment = Self::empty().await;
        let migrated = outcome(deployment.command().arg("migrate")).await;
        assert_eq!(migrated.status, Some(0), "{migrated:?}");
        deployment
    }

    /// `goalpost` with the addresses of both servers.
    pub fn command(&self) -> Command {
        let mut command = goalpost(self.home.path());
        command.env("GOALPOST_DATABASE_URL", self.postgres.url()).env("GOALPOST_NATS_URL", self.nats.url());
        command
    }

    /// Runs `goalpost serve <role>` with these environment variables, and waits until it is ready.
    pub async fn serve(&self, role: &str, settings: &[(&str, &str)]) -> Service {
        let address = || format!("127.0.0.1:{}", free_port().unwrap());
        let listen = settings.iter().find(|(name, _)| *name == "GOALPOST_LISTEN");
        let (listen, operations) = (listen.map_or_else(address, |(_, listen)| (*listen).to_owned()), address());
        let log = Log(self.home.path().join(format!("{role}-{operations}.log")));
        let mut command = self.command();
        command.args(["serve", role]).env("GOALPOST_LISTEN", &listen).env("GOALPOST_OPERATIONS_LISTEN", &operations);
        let mut process = log.spawn(&mut command, &owned(settings));
        let operations_url = format!("http://{operations}");
        eventually("goalpost serve", async || {
            log.expect_alive(&mut process);
            http().get(format!("{operations_url}/readyz")).send().await.ok()?.error_for_status().ok()
        })
        .await;
        Service { process, url: format!("http://{listen}"), operations_url, log }
    }
}

impl Service {
    pub fn log(&self) -> String {
        self.log.text()
    }
}

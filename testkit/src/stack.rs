//! `goalpost up`.

use std::path::Path;
use std::process::ExitStatus;

use goalpost_client::Client;
use goalpost_local::{DataDir, Process, Running, Signal, free_port};
use goalpost_schemas::TenantSettings;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::program::{Log, owned};
use crate::{ADMIN_TOKEN, Tenant, eventually, goalpost, scratch};

/// `goalpost up` in the default data folder of a scratch home.
pub struct Stack {
    /// Its addresses and credentials. Only the gateway keeps its address over a restart.
    pub running: Running,
    pub process: Process,
    settings: Vec<(String, String)>,
    log: Log,
    home: TempDir,
}

impl Stack {
    /// The one stack that the tests of a binary share. It has no verifier: each test gives its tenant one.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Stack> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::start(&[])).await
    }

    /// A stack of the test's own, with these environment variables.
    pub async fn start(settings: &[(&str, &str)]) -> Self {
        let home = scratch();
        let log = Log(home.path().join("up.log"));
        let mut settings = owned(settings);
        settings.push(("GOALPOST_LISTEN".into(), format!("127.0.0.1:{}", free_port().unwrap())));
        let (process, running) = up(home.path(), &log, &settings).await;
        Self { running, process, settings, log, home }
    }

    pub fn url(&self) -> &str {
        &self.running.url
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> DataDir {
        data_dir(self.home())
    }

    pub fn log(&self) -> String {
        self.log.text()
    }

    pub fn admin(&self) -> Client {
        Client::new(self.url(), ADMIN_TOKEN).unwrap()
    }

    pub async fn tenant(&self, settings: TenantSettings) -> Tenant {
        Tenant::create(self.url(), settings).await
    }

    /// `goalpost` as a client of this stack.
    pub fn command(&self, home: &Path, token: &str) -> Command {
        let mut command = goalpost(home);
        command.env("GOALPOST_URL", self.url()).env("GOALPOST_TOKEN", token);
        command
    }

    /// Ends it with `signal`, starts it again on the same data, and tells how it ended.
    pub async fn restart(&mut self, signal: Signal) -> ExitStatus {
        let status = self.process.end(signal).await.unwrap();
        (self.process, self.running) = up(self.home.path(), &self.log, &self.settings).await;
        status
    }
}

fn data_dir(home: &Path) -> DataDir {
    DataDir::new(Some(&home.join(".local/share/goalpost"))).unwrap()
}

async fn up(home: &Path, log: &Log, settings: &[(String, String)]) -> (Process, Running) {
    let mut process = log.spawn(goalpost(home).arg("up"), settings);
    let running = eventually("goalpost up", async || {
        log.expect_alive(&mut process);
        data_dir(home).running().unwrap()
    });
    let running = running.await;
    (process, running)
}

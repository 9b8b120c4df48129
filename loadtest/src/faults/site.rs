//! A deployment of separate processes, built as a fault needs it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use goalpost_client::Client;
use goalpost_local::{Nats, Postgres, free_port};
use goalpost_schemas::Status;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::relay::Relay;
use super::{Fault, tls};
use crate::deployment::{Launcher, Local, Service};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Commits that each partition must make to count as working.
const SIGNS_OF_LIFE: u64 = 2;

pub struct Site {
    pub postgres: Postgres,
    pub nats: Vec<Nats>,
    pub relay: Option<Relay>,
    pub standby: Option<Standby>,
    pub local: Local,
    admin: Client,
}

pub struct Standby {
    pub url: String,
    /// Ends once the server has been promoted.
    pub promoted: AbortOnDropHandle<anyhow::Result<Postgres>>,
}

impl Site {
    pub async fn build(mut launcher: Launcher, replicas: [usize; 3], fault: Fault) -> anyhow::Result<Self> {
        let folder = launcher.folder.path().to_owned();
        let mut postgres = Postgres::new(&folder.join("postgres"))?;
        let mut nats = nats_nodes(&folder, if fault == Fault::LoseNatsNode { 3 } else { 1 })?;
        postgres.start().await?;
        let standby = match fault {
            Fault::FailOver => Some(add_standby(&mut postgres, &folder).await?),
            _ => None,
        };
        let mut database_url = url::Url::parse(&postgres.url())?;
        let mut relay = None;
        if matches!(fault, Fault::FailOver | Fault::LoseCommitAnswers) {
            let port = relay.insert(Relay::start(postgres.port()).await?).port;
            database_url.set_port(Some(port)).expect("the URL has a host");
        }
        launcher.set("GOALPOST_DATABASE_URL", database_url);
        launcher.set("GOALPOST_NATS_URL", nats.iter().map(Nats::url).collect::<Vec<_>>().join(","));
        if fault == Fault::Tls {
            tls::require(&mut launcher, &mut postgres, &mut nats[0]).await?;
        }
        for node in &mut nats {
            node.start().await?;
        }
        let local = Local::serve(launcher, replicas).await?;
        let admin = Client::new(&local.target.urls[0], &local.target.admin_token)?;
        Ok(Self { postgres, nats, relay, standby, local, admin })
    }

    pub async fn stop(mut self) -> anyhow::Result<()> {
        self.local.end_processes().await?;
        for node in &mut self.nats {
            node.stop().await?;
        }
        self.postgres.stop().await
    }

    /// The places in `local.services` of the services of one role.
    pub fn places(&self, role: &str) -> Vec<usize> {
        (0..self.local.services.len()).filter(|place| self.local.services[*place].role == role).collect()
    }

    pub fn service(&mut self, place: usize) -> &mut Service {
        &mut self.local.services[place]
    }

    pub async fn restart(&mut self, place: usize) -> anyhow::Result<()> {
        self.local.launcher.restart(&mut self.local.services[place]).await
    }

    /// The caller bounds the wait.
    pub async fn status_when(&self, holds: impl Fn(&Status) -> bool) -> Status {
        loop {
            match self.admin.status().await {
                Ok(status) if holds(&status) => return status,
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Waits until this many drivers share the partitions.
    pub async fn shared_by(&self, drivers: usize) {
        self.status_when(|status| {
            let holders: Option<std::collections::BTreeSet<_>> =
                status.partitions.iter().map(|held| held.driver.as_ref()).collect();
            holders.is_some_and(|holders| holders.len() == drivers)
        })
        .await;
    }

    /// Waits until the load flows through every partition, and the verifier queue answers.
    pub async fn flowing(&self) {
        let before = self.status_when(|_| true).await.partitions;
        let has_moved = |status: &Status| {
            let mut pairs = status.partitions.iter().zip(&before);
            status.queue.is_some() && pairs.all(|(now, before)| now.batches >= before.batches + SIGNS_OF_LIFE)
        };
        self.status_when(has_moved).await;
    }
}

pub fn nats_folder(site_folder: &Path, node: usize) -> PathBuf {
    site_folder.join(format!("nats-{node}"))
}

/// More than one form a cluster, with one password.
fn nats_nodes(folder: &Path, count: usize) -> anyhow::Result<Vec<Nats>> {
    let mut nodes = vec![Nats::new(&nats_folder(folder, 0))?];
    for node in 1..count {
        fs::create_dir(nats_folder(folder, node))?;
        fs::copy(nats_folder(folder, 0).join("password"), nats_folder(folder, node).join("password"))?;
        nodes.push(Nats::new(&nats_folder(folder, node))?);
    }
    let ports: Vec<_> = (0..count).map(|_| free_port()).collect::<Result<_, _>>()?;
    let password = format!("p{:032x}", rand::random::<u128>());
    let routes: Vec<_> = ports.iter().map(|port| format!("nats://route:{password}@127.0.0.1:{port}")).collect();
    for (node, port) in nodes.iter_mut().zip(ports).filter(|_| count > 1) {
        let access = format!("authorization {{ user: route, password: {password} }}");
        node.options.push(format!(
            "cluster {{\nname: goalpost\nlisten: \"127.0.0.1:{port}\"\n{access}\nroutes: {routes:?}\n}}"
        ));
    }
    Ok(nodes)
}

/// Copies the stopped primary, and starts both, so that no commit is answered before the copy has flushed it too.
async fn add_standby(primary: &mut Postgres, folder: &Path) -> anyhow::Result<Standby> {
    primary.stop().await?;
    let copy = folder.join("standby");
    ensure!(
        Command::new("cp").arg("-a").arg(folder.join("postgres")).arg(&copy).status().await?.success(),
        "cp failed"
    );
    let data = copy.join("cluster/data");
    let mut settings = fs::File::options().append(true).open(data.join("postgresql.auto.conf"))?;
    writeln!(settings, "primary_conninfo = '{}'", primary.url())?;
    tls::give_to_postgres(&data, "standby.signal", b"").context("cannot set up the standby")?;
    primary.options.push("synchronous_standby_names=*".into());
    primary.start().await?;
    let mut standby = Postgres::new(&copy)?;
    let url = standby.url();
    let promoted = tokio::spawn(async move { standby.start().await.map(|()| standby) });
    Ok(Standby { url, promoted: AbortOnDropHandle::new(promoted) })
}

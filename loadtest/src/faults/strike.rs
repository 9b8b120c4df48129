//! What each fault does to a deployment under load.

use anyhow::{Context, ensure};
use goalpost_local::Signal;
use goalpost_store::Store;

use super::site::{Site, nats_folder};
use super::{Fault, tls};

/// Log entries whose commit loses its answer: a turn's end, a verdict, and a person's command.
const BAIT: [&str; 3] = ["session.execution.succeeded", "turn.judged", "goal.set"];
const CUTS_OF_EACH: usize = 2;

impl Fault {
    /// Returns when all is repaired that an operator would repair.
    pub(super) async fn strike(self, site: &mut Site) -> anyhow::Result<()> {
        match self {
            Self::KillGateway => replace_gateways(site).await,
            Self::KillDriver => replace(site, site.places("driver")[0], Signal::SIGKILL).await,
            Self::KillVerifier => replace_each(site, "verifier", Signal::SIGKILL).await,
            Self::StopDriver => replace_each(site, "driver", Signal::SIGTERM).await,
            Self::FreezeDriver => freeze_driver(site).await,
            Self::RestartNats => {
                site.nats[0].stop().await?;
                site.nats[0].start().await
            }
            Self::WipeNats => wipe_nats(site).await,
            Self::LoseNatsNode => lose_each_nats_node(site).await,
            Self::CrashPostgres => {
                site.postgres.kill().await?;
                site.postgres.start().await
            }
            Self::FailOver => fail_over(site).await,
            Self::LoseCommitAnswers => lose_commit_answers(site).await,
            Self::Repartition => repartition(site).await,
            Self::Tls => tls::expect_refusals(&mut site.local.launcher).await,
            // The script does it, to a share of all calls.
            Self::BadVerifier => {
                tokio::time::sleep(super::VERIFIER_TIMEOUT * 3).await;
                Ok(())
            }
        }
    }
}

/// The others must take over before it is started again.
async fn replace(site: &mut Site, place: usize, signal: Signal) -> anyhow::Result<()> {
    let status = site.service(place).child.process.end(signal).await?;
    ensure!(signal == Signal::SIGKILL || status.success(), "the service ended with {status}");
    site.flowing().await;
    site.restart(place).await?;
    site.shared_by(site.places("driver").len()).await;
    Ok(())
}

/// One after the other, so that the one that leads the rest is among them.
async fn replace_each(site: &mut Site, role: &str, signal: Signal) -> anyhow::Result<()> {
    for place in site.places(role) {
        replace(site, place, signal).await?;
    }
    Ok(())
}

async fn replace_gateways(site: &mut Site) -> anyhow::Result<()> {
    for place in site.places("gateway") {
        site.service(place).child.process.end(Signal::SIGKILL).await?;
        site.restart(place).await?;
        site.flowing().await;
    }
    Ok(())
}

/// It wakes with sessions in its cache, and inputs in its buffers, that another driver has since moved past.
async fn freeze_driver(site: &mut Site) -> anyhow::Result<()> {
    let drivers = site.places("driver");
    site.service(drivers[0]).child.process.signal(Signal::SIGSTOP);
    site.shared_by(drivers.len() - 1).await;
    site.flowing().await;
    site.service(drivers[0]).child.process.signal(Signal::SIGCONT);
    site.shared_by(drivers.len()).await;
    Ok(())
}

async fn wipe_nats(site: &mut Site) -> anyhow::Result<()> {
    site.nats[0].kill().await?;
    let folder = nats_folder(site.local.launcher.folder.path(), 0);
    std::fs::remove_dir_all(&folder).and_then(|()| std::fs::create_dir(&folder))?;
    site.nats[0].start().await
}

/// In turn, since clients choose their node at random.
async fn lose_each_nats_node(site: &mut Site) -> anyhow::Result<()> {
    for node in 0..site.nats.len() {
        site.nats[node].kill().await?;
        site.flowing().await;
        site.nats[node].start().await?;
    }
    Ok(())
}

async fn fail_over(site: &mut Site) -> anyhow::Result<()> {
    let (standby, relay) = site.standby.take().zip(site.relay.as_ref()).context("there is no standby")?;
    let store = Store::connect(&goalpost_store::Config::new(&standby.url)).await?;
    let client = store.client().await?;
    site.postgres.kill().await?;
    client.batch_execute("SELECT pg_promote(wait => false)").await?;
    site.postgres = standby.promoted.await??;
    relay.turn_to(site.postgres.port());
    Ok(())
}

async fn lose_commit_answers(site: &mut Site) -> anyhow::Result<()> {
    for bait in BAIT.repeat(CUTS_OF_EACH) {
        site.relay.as_ref().context("there is no relay")?.lose_answer_to(bait).await?;
        site.flowing().await;
    }
    Ok(())
}

async fn repartition(site: &mut Site) -> anyhow::Result<()> {
    for count in [8, 64] {
        site.local.launcher.run(&["migrate", "--partitions", &count.to_string()]).await?;
        site.status_when(|status| status.partitions.len() == count).await;
        site.flowing().await;
    }
    Ok(())
}

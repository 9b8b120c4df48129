//! Everything that runs on one deployment need: the LLM, tenants, stored sessions and idle polls. It cleans up.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use goalpost_schemas::{TenantSettings, VerifierSettings};
use goalpost_store::Store;
use indicatif::ProgressBar;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::audit::{audit, audit_loop};
use crate::deployment::{Launcher, Local, Target};
use crate::figures::Figures;
use crate::generator::Stage;
use crate::hosts::{Fault, Goalpost, Hosts};
use crate::llm::{LlmServer, ProviderSettings};
use crate::mark::Cue;
use crate::measure::Instruments;
use crate::roster::Registrar;
use crate::scenario::{Neighbours, Scenario};
use crate::tally::Timings;
use crate::work::Turn;

const SET_UP_AT_ONCE: usize = 512;
/// Sessions without a goal are numbered from these, where no goal's session is.
const FIRST_IDLE_SESSION: u64 = 1_000_000_000_000;
const FIRST_WAITING_LOOP: u64 = 2 * FIRST_IDLE_SESSION;
const FIRST_RUNNING_LOOP: u64 = 3 * FIRST_IDLE_SESSION;
/// Polls are opened at a pace that the listener's backlog and the default rate caps allow.
const POLLS_PER_STEP: u64 = 100;
const POLL_STEP: Duration = Duration::from_millis(25);

/// Where the load goes, and what judges it.
#[derive(Clone)]
pub struct Setting {
    /// The `goalpost` that a local deployment runs.
    pub program: PathBuf,
    /// Without it, a local deployment is started.
    pub remote: Option<Target>,
    pub llm_listen: SocketAddr,
    /// Where the deployment's verifiers reach `llm_listen`, if at another address.
    pub llm_origin: Option<String>,
    pub provider: Option<ProviderSettings>,
    pub progress: ProgressBar,
    /// Abandons the run, and cleans up.
    pub interrupted: CancellationToken,
}

pub struct Rig {
    pub scenario: Scenario,
    pub stage: Arc<Stage<Goalpost>>,
    pub registrar: Arc<Registrar>,
    pub progress: ProgressBar,
    target: Target,
    /// The scripted LLM, for tenants of a deployment whose own verifier is another.
    verifier: Option<VerifierSettings>,
    instruments: Instruments,
    idle_polls: JoinSet<Fault>,
}

impl Setting {
    pub fn start_llm(&self, scenario: &Scenario) -> anyhow::Result<(LlmServer, String)> {
        let server = LlmServer::start(self.llm_listen, scenario, self.provider.clone())?;
        let url = server.url(self.llm_origin.as_deref());
        Ok((server, url))
    }

    /// Fails if the user interrupts `work`. That is boxed at once: nested by value, these futures overflow a stack.
    pub fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> impl Future<Output = anyhow::Result<T>> {
        self.interrupted.run_until_cancelled(Box::pin(work)).map(|done| done.context("interrupted")?)
    }

    /// Sets up, does `work`, and cleans up whatever came of it. `work` is also given the deployment, if it is local.
    pub async fn with_rig<T>(
        &self,
        scenario: &Scenario,
        work: impl AsyncFnOnce(&mut Rig, Option<&Local>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (llm, url) = self.start_llm(scenario)?;
        let Some(target) = &self.remote else {
            self.progress.set_message("starting a local deployment");
            let launcher = Launcher::new(&self.program, &scenario.local, &url, llm.llm.model())?;
            let mut local = self.unless_interrupted(Local::start(launcher, &scenario.local)).await?;
            let registrar = Arc::new(Registrar::new(&local.target).await?);
            let rig = Box::pin(Rig::new(self, scenario, &local.target, &llm, None, registrar));
            let done = self.unless_interrupted(async { work(&mut rig.await?, Some(&local)).await }).await;
            self.progress.set_message("stopping the local deployment");
            local.end_processes().await?;
            return done;
        };
        ensure!(
            self.llm_origin.is_some() || may_reach(&target.urls, self.llm_listen),
            "the deployment's verifiers must reach the scripted LLM; give --llm-listen an address that they can, or --llm-url"
        );
        let verifier = serde_json::from_value(serde_json::json!({"url": url, "model": llm.llm.model()}))?;
        let registrar = Arc::new(Registrar::new(target).await?);
        let rig = Box::pin(Rig::new(self, scenario, target, &llm, Some(verifier), registrar.clone()));
        let done = self.unless_interrupted(async { work(&mut rig.await?, None).await }).await;
        self.progress.set_message("deleting the tenants");
        let deleted = registrar.delete_all().await;
        match (done, deleted) {
            (Err(error), Err(left)) => Err(anyhow!("{error:#}; and {left:#}")),
            (done, deleted) => done.and_then(|done| deleted.map(|()| done)),
        }
    }
}

/// Whether the verifiers behind these gateways could call the address that the scripted LLM listens on.
fn may_reach(gateways: &[String], listen: SocketAddr) -> bool {
    let is_here = |url: &String| url.parse().is_ok_and(|url| goalpost_client::is_loopback(&url));
    gateways.iter().all(is_here) || !(listen.ip().is_loopback() || listen.ip().is_unspecified())
}

impl Rig {
    pub async fn new(
        setting: &Setting,
        scenario: &Scenario,
        target: &Target,
        llm: &LlmServer,
        verifier: Option<VerifierSettings>,
        registrar: Arc<Registrar>,
    ) -> anyhow::Result<Self> {
        setting.progress.set_message("making tenants");
        let settings = TenantSettings { verifier: verifier.clone(), ..scenario.tenant_settings.clone() };
        let roster = Arc::new(registrar.enrol(scenario.tenants, &settings).await?.skewed(scenario.skew));
        let store = match &target.database {
            Some(config) => Some(Store::connect(config).await?),
            None => None,
        };
        let mut rig = Self {
            scenario: scenario.clone(),
            stage: Stage::new(
                Goalpost::connect(target, scenario, roster.clone()).await?,
                llm.llm.clone(),
                Some(roster),
            ),
            registrar,
            progress: setting.progress.clone(),
            target: target.clone(),
            verifier,
            instruments: Instruments::new(store, setting.progress.clone())?,
            idle_polls: JoinSet::new(),
        };
        let store_one = async |session| rig.stage.hosts.set_goal(session).await.map(drop);
        rig.for_each("storing sessions", scenario.stored_sessions, store_one).await?;
        let set_loop = async |number| rig.stage.hosts.set_waiting_loop(FIRST_WAITING_LOOP + number).await;
        rig.for_each("making loops", scenario.waiting_loops, set_loop).await?;
        rig.open_idle_polls().await;
        Ok(rig)
    }

    /// One run of a scenario that differs from the rig's own only in its load. It ends early on `stop`.
    pub async fn measure_until(&mut self, scenario: &Scenario, stop: &CancellationToken) -> anyhow::Result<Figures> {
        let measured = CancellationToken::new();
        let load = async {
            let _measured = measured.drop_guard_ref();
            self.instruments.measure(&self.stage, scenario, stop).await
        };
        let loops = (0..scenario.loops).map(async |_| {
            let session = FIRST_RUNNING_LOOP + self.stage.next_goal();
            (session, self.stage.hosts.serve_loop(session, &measured, scenario.patience.0).await)
        });
        let (figures, loops) = tokio::join!(Box::pin(load), futures::future::join_all(loops));
        let mut figures = figures?;
        self.count_loops(&mut figures, loops).await?;
        while let Some(fault) = self.idle_polls.try_join_next() {
            figures.faults.add(FIRST_IDLE_SESSION, fault?);
        }
        self.progress.set_message("reading the logs back");
        audit(&mut figures, &self.registrar, &self.stage.hosts.roster).await.context("cannot read the logs back")?;
        Ok(figures)
    }

    async fn count_loops(
        &self,
        figures: &mut Figures,
        loops: Vec<(u64, Result<Vec<Duration>, Fault>)>,
    ) -> anyhow::Result<()> {
        let mut timings = Timings::default();
        for (session, served) in loops {
            let fault = match served {
                Ok(delays) => {
                    delays.iter().for_each(|delay| timings.add(*delay));
                    audit_loop(&self.registrar.session(&self.stage.hosts.roster, session), delays.len()).await?
                }
                Err(fault) => Some(fault),
            };
            fault.into_iter().for_each(|fault| figures.faults.add(session, fault));
        }
        figures.loop_delay = timings.percentiles();
        Ok(())
    }

    pub async fn measure(&mut self, scenario: &Scenario) -> anyhow::Result<Figures> {
        self.measure_until(scenario, &CancellationToken::new()).await
    }

    /// Makes the neighbours' tenants, and returns once each of their turns is committed and waits for a verdict.
    pub async fn crowd(&self, neighbours: &Neighbours) -> anyhow::Result<()> {
        let settings = TenantSettings { verifier: self.verifier.clone(), ..neighbours.tenant_settings.clone() };
        let roster = Arc::new(self.registrar.enrol(neighbours.tenants, &settings).await?);
        let plain = Scenario { transport: self.scenario.transport, ..Scenario::default() };
        let hosts = Goalpost::connect(&self.target, &plain, roster).await?;
        let send_turn = async |goal| {
            let turn = Turn::cued(goal, 1, Cue::Neighbour);
            hosts.report(&hosts.open(goal, goal).await?, turn, false).await.map(drop)
        };
        self.for_each("sending the neighbours' turns", neighbours.turns, send_turn).await
    }

    async fn for_each(
        &self,
        what: &str,
        count: u64,
        step: impl AsyncFn(u64) -> Result<(), Fault>,
    ) -> anyhow::Result<()> {
        let patiently = async |number: u64| {
            if number.is_multiple_of(1000) {
                self.progress.set_message(format!("{what}: {number} of {count}"));
            }
            let done = tokio::time::timeout(self.scenario.patience.0, step(number)).await;
            done.context("no answer")?.map_err(|fault| anyhow!(fault.detail))
        };
        let steps = stream::iter(0..count).map(Ok).try_for_each_concurrent(SET_UP_AT_ONCE, patiently);
        steps.await.with_context(|| what.to_owned())
    }

    async fn open_idle_polls(&mut self) {
        for number in 0..self.scenario.idle_polls as u64 {
            if number.is_multiple_of(POLLS_PER_STEP) {
                self.progress.set_message(format!("opening long polls: {number}"));
                tokio::time::sleep(POLL_STEP).await;
            }
            let stage = self.stage.clone();
            self.idle_polls.spawn(async move {
                loop {
                    if let Err(fault) = stage.hosts.poll_idle(FIRST_IDLE_SESSION + number).await {
                        return fault;
                    }
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_needs_an_address_that_names_this_one() {
        let reaches = |gateway: &str, listen: &str| may_reach(&[gateway.to_owned()], listen.parse().unwrap());
        for listen in ["127.0.0.1:9000", "0.0.0.0:9000", "[::]:9000"] {
            assert!(
                reaches("http://localhost:8080", listen) && !reaches("https://goalpost.example", listen),
                "{listen}"
            );
        }
        assert!(reaches("https://goalpost.example", "10.0.0.5:9000"));
    }
}

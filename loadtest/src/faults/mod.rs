//! Fault runs: real processes are killed, frozen and cut off under load, and then nothing may be lost or doubled.

mod relay;
mod site;
mod strike;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::site::Site;
use crate::deployment::Launcher;
use crate::figures::Figures;
use crate::llm::LlmServer;
use crate::report::{Report, Table, count, number, plots_of};
use crate::rig::Rig;
use crate::roster::Registrar;
use crate::scenario::{Span, Transport};
use crate::{Scenario, Setting};

const VERIFIER_TIMEOUT: Duration = Duration::from_secs(2);
/// The load goes on this long after the repair.
const AFTERMATH: Duration = Duration::from_secs(2);
/// The load ends with the fault. This only spaces the points of its timeline.
const LONGEST_RUN: Span = Span::seconds(600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// kill -9 each gateway in turn
    KillGateway,
    /// kill -9 a driver
    KillDriver,
    /// kill -9 each verifier in turn
    KillVerifier,
    /// SIGTERM each driver in turn; no HTTP request may fail
    StopDriver,
    /// Freeze a driver until its partitions have moved, and wake it
    FreezeDriver,
    /// Stop NATS and start it
    RestartNats,
    /// kill -9 NATS, and start it on an empty folder
    WipeNats,
    /// kill -9 each node of a NATS cluster of three in turn
    LoseNatsNode,
    /// kill -9 Postgres and start it
    CrashPostgres,
    /// kill -9 Postgres, and promote its synchronous standby
    FailOver,
    /// Cut connections between a commit and its answer
    LoseCommitAnswers,
    /// An LLM that hangs, resets, fails and returns garbage
    BadVerifier,
    /// Change the partition count to 8, and then to 64
    Repartition,
    /// TLS and passwords to NATS and Postgres; a wrong authority, name or password must be refused
    Tls,
}

impl Fault {
    fn name(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().to_owned()
    }

    /// The promised bound on a host's wait. Missing it is reported, and fails no run: a busy machine would.
    fn target(self) -> Option<Duration> {
        match self {
            Self::KillDriver | Self::FreezeDriver => Some(Duration::from_secs(10)),
            Self::StopDriver => Some(Duration::from_secs(1)),
            _ => None,
        }
    }

    fn load(self, base: &Scenario) -> Scenario {
        let mut scenario = Scenario { duration: LONGEST_RUN, goals: None, ..base.clone() };
        if self == Self::BadVerifier {
            let llm = &mut scenario.llm;
            (llm.hangs, llm.resets, llm.errors, llm.garbage) = (0.02, 0.05, 0.05, 0.05);
            scenario.local.environment.insert("GOALPOST_VERIFIER_TIMEOUT".into(), format!("{VERIFIER_TIMEOUT:?}"));
        }
        scenario
    }
}

#[derive(Serialize)]
struct Outcome {
    fault: Fault,
    /// Each promise that was broken.
    broken: Vec<String>,
    figures: Option<Figures>,
}

/// Runs each fault on a new deployment.
pub async fn run(setting: &Setting, scenario: &Scenario, faults: &[Fault]) -> anyhow::Result<Report> {
    let replicas = scenario.local.replicas().filter(|counts| counts.iter().all(|count| *count >= 2));
    let replicas = replicas.context("fault runs need at least two of each service")?;
    let mut outcomes = Vec::new();
    for &fault in faults {
        setting.progress.set_prefix(format!("{}: ", fault.name()));
        setting.progress.set_message("starting a local deployment");
        let scenario = fault.load(scenario);
        let (llm, url) = setting.start_llm(&scenario)?;
        let launcher = Launcher::new(&setting.program, &scenario.local, &url, llm.llm.model())?;
        let mut site = setting.unless_interrupted(Site::build(launcher, replicas, fault)).await?;
        let outcome = setting.unless_interrupted(endure(setting, &scenario, &llm, &mut site, fault)).await;
        site.stop().await?;
        outcomes.push(outcome?);
    }
    Ok(report(&outcomes))
}

async fn endure(
    setting: &Setting,
    scenario: &Scenario,
    llm: &LlmServer,
    site: &mut Site,
    fault: Fault,
) -> anyhow::Result<Outcome> {
    let (target, patience) = (site.local.target.clone(), scenario.patience.0);
    let mut rig = Rig::new(setting, scenario, &target, llm, None, Arc::new(Registrar::new(&target).await?)).await?;
    let drivers = site.places("driver").len();
    tokio::time::timeout(patience, site.shared_by(drivers)).await.context("the drivers do not share the partitions")?;
    let stop = CancellationToken::new();
    let strike = async {
        let _stop = stop.drop_guard_ref();
        let strike = async {
            site.flowing().await;
            fault.strike(site).await?;
            site.flowing().await;
            tokio::time::sleep(AFTERMATH).await;
            Ok(())
        };
        tokio::time::timeout(patience, strike).await.context("the deployment did not recover")?
    };
    let (measured, struck) = tokio::join!(rig.measure_until(scenario, &stop), strike);
    let checks = [struck, site.local.launcher.run(&["replay", "--check"]).await, all_alive(site)];
    let mut broken: Vec<_> = checks.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    match &measured {
        Ok(figures) => broken.extend(broken_by_load(fault, figures)),
        Err(error) => broken.push(format!("{error:#}")),
    }
    Ok(Outcome { fault, broken, figures: measured.ok() })
}

fn all_alive(site: &mut Site) -> anyhow::Result<()> {
    for service in &mut site.local.services {
        let has_ended = service.child.process.exit_status()?.is_some();
        ensure!(!has_ended, "a {} ended: {}", service.role, service.child.last_words());
    }
    Ok(())
}

fn broken_by_load(fault: Fault, figures: &Figures) -> Vec<String> {
    let mut broken: Vec<_> =
        figures.faults.examples.iter().map(|fault| format!("{:?}: {}", fault.kind, fault.detail)).collect();
    broken.extend((figures.latency.total.count == 0).then(|| "no round was finished".to_owned()));
    // A gateway resends for its hosts during a handover. Hosts on NATS are told to do so themselves.
    let must_not_fail = fault == Fault::StopDriver && figures.scenario.transport == Transport::Http;
    let failure = figures.last_failure.as_ref().filter(|_| must_not_fail);
    broken.extend(failure.map(|cause| format!("{} requests failed, the last with {cause}", figures.failed_requests)));
    broken
}

fn report(outcomes: &[Outcome]) -> Report {
    let title = "Faults under load, with a scripted LLM; then each goal's log is read back, and replay is checked";
    let mut report = Report::new(title, outcomes.iter().all(|outcome| outcome.broken.is_empty()), outcomes);
    let mut table = Table::new([
        "Fault",
        "result",
        "rounds",
        "loop runs",
        "goals audited",
        "requests resent",
        "longest stall, s",
        "target",
    ]);
    let mut broken = Table::new(["Broken", ""]);
    for outcome in outcomes {
        let (name, result) = (outcome.fault.name(), if outcome.broken.is_empty() { "ok" } else { "FAILED" });
        outcome.broken.iter().for_each(|promise| broken.row(&name, [promise.clone()]));
        let cells = outcome.figures.iter().flat_map(|figures| {
            let stall_s = figures.longest_wait_ms / 1000.0;
            let judge = |target: Duration| {
                format!("{target:?}: {}", if stall_s <= target.as_secs_f64() { "met" } else { "MISSED" })
            };
            let counts = [
                figures.latency.total.count,
                figures.loop_delay.count,
                figures.audited_goals as u64,
                figures.failed_requests,
            ];
            counts.map(count).into_iter().chain([number(stall_s)]).chain(outcome.fault.target().map(judge))
        });
        table.row(&name, std::iter::once(result.to_owned()).chain(cells));
        if let Some(mut plot) = outcome.figures.iter().flat_map(plots_of).next() {
            plot.title = format!("{name}: rounds a second");
            report.plots.push(plot);
        }
    }
    report.tables.push(table);
    report.tables.extend((!report.passed).then_some(broken));
    report
}

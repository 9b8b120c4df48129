//! goalpost and Restate in turn, on the same work, generator and scripted LLM.

use std::path::PathBuf;

use anyhow::Context;
use goalpost_local::{Scratch, Signal, free_port};
use http::{Request, header};
use serde::Serialize;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::deployment::Child;
use crate::figures::Figures;
use crate::generator::Stage;
use crate::hosts::{Resends, Restate};
use crate::http::{JSON, Pool};
use crate::mark::{Cue, Mark};
use crate::measure::Instruments;
use crate::report::{Plot, Report, Table, number, summary_of};
use crate::scenario::Transport;
use crate::work::Work;
use crate::{Scenario, Setting};

const RESTATE_SETTINGS: &str = include_str!("../../peer/restate.toml");

pub struct Peer {
    pub server: PathBuf,
    pub worker: PathBuf,
    pub sessions: Vec<usize>,
    pub repeats: usize,
}

/// Restate, and then goalpost by each transport.
const SYSTEMS: [(&str, Option<Transport>); 3] =
    [("Restate", None), ("goalpost, HTTP", Some(Transport::Http)), ("goalpost, NATS", Some(Transport::Nats))];

#[derive(Serialize)]
struct Trial {
    system: &'static str,
    sessions: usize,
    figures: Figures,
}

/// Each trial has new servers and empty storage, and nothing else runs meanwhile.
pub async fn against_peer(setting: &Setting, scenario: &Scenario, peer: &Peer) -> anyhow::Result<Report> {
    let mut trials = Vec::new();
    for repeat in 0..peer.repeats {
        for &sessions in &peer.sessions {
            // Each system goes first as often as the others.
            for &(system, transport) in SYSTEMS.iter().cycle().skip(repeat).take(SYSTEMS.len()) {
                setting.progress.set_prefix(format!(
                    "{} of {}, {sessions} sessions, {system}: ",
                    repeat + 1,
                    peer.repeats
                ));
                let scenario =
                    Scenario { sessions: Some(sessions), transport: transport.unwrap_or_default(), ..scenario.clone() };
                scenario.check()?;
                let figures = match transport {
                    Some(_) => setting.with_rig(&scenario, async |rig, _| rig.measure(&scenario).await).await?,
                    None => setting.unless_interrupted(measure_restate(setting, &scenario, peer)).await?,
                };
                trials.push(Trial { system, sessions, figures });
            }
        }
    }
    Ok(report(peer, &trials))
}

async fn measure_restate(setting: &Setting, scenario: &Scenario, peer: &Peer) -> anyhow::Result<Figures> {
    setting.progress.set_message("starting Restate");
    let (folder, (llm, llm_url)) = (Scratch::new("goalpost-peer-")?, setting.start_llm(scenario)?);
    let [node, admin, ingress, worker_address] =
        [free_port()?, free_port()?, free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
    let mut command = Command::new(&peer.worker);
    command.env_clear().arg(&worker_address).arg(format!("{llm_url}/chat/completions"));
    let mut worker = Child::spawn(&mut command, folder.path().join("restate-worker.log"))?;

    let settings = folder.path().join("restate.toml");
    std::fs::write(&settings, RESTATE_SETTINGS)?;
    let mut command = Command::new(std::path::absolute(&peer.server)?);
    command
        .env_clear()
        .env("HOME", folder.path())
        .current_dir(folder.path())
        .arg("--no-logo")
        .arg("--config-file")
        .arg(settings);
    // Otherwise it asks the internet for a newer release.
    command.env("DO_NOT_TRACK", "1");
    command.env("RESTATE_BIND_ADDRESS", &node).env("RESTATE_ADVERTISED_ADDRESS", format!("http://{node}"));
    command.env("RESTATE_ADMIN__BIND_ADDRESS", &admin).env("RESTATE_INGRESS__BIND_ADDRESS", &ingress);
    let mut server = Child::spawn(&mut command, folder.path().join("restate-server.log"))?;

    let admin = Pool::new(&[format!("http://{admin}")], 1)?;
    let ingress = Pool::new(&[format!("http://{ingress}")], scenario.max_sessions())?;
    let deployment = format!(r#"{{"uri":"http://{worker_address}"}}"#);
    server
        .until(async || post(&admin, "/deployments", &deployment).await)
        .await
        .with_context(|| worker.last_words())?;
    // Its partitions answer only once they have leaders, which must not count against it.
    let mut first_turn = Vec::new();
    let work = Work::new(scenario);
    work.write_diff(&mut first_turn, Mark { goal: 0, round: 1, cue: Cue::Closing });
    for key in 0..16 {
        let (path, body) = (format!("/Session/warm{key}/round"), String::from_utf8_lossy(&first_turn));
        server.until(async || post(&ingress, &path, &body).await).await?;
    }

    let stage = Stage::new(Restate { ingress, work, resends: Resends::default() }, llm.llm.clone(), None);
    let figures =
        Instruments::new(None, setting.progress.clone())?.measure(&stage, scenario, &CancellationToken::new()).await;
    tokio::try_join!(server.process.end(Signal::SIGKILL), worker.process.end(Signal::SIGKILL))?;
    figures
}

async fn post(pool: &Pool, path: &str, body: &str) -> Option<()> {
    let request = Request::post(path).header(header::CONTENT_TYPE, JSON).body(body.to_owned().into()).ok()?;
    pool.send(request).await.ok()?.status().is_success().then_some(())
}

/// The lowest, the median and the highest.
fn spread(trials: &[Trial], system: &str, sessions: usize, value: impl Fn(&Figures) -> f64) -> [f64; 3] {
    let alike = trials.iter().filter(|trial| trial.system == system && trial.sessions == sessions);
    let mut values: Vec<f64> = alike.map(|trial| value(&trial.figures)).collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}

fn report(peer: &Peer, trials: &[Trial]) -> Report {
    let title = format!("goalpost and Restate, scripted LLM, fsync on in both: medians of {}", peer.repeats);
    let mut report = Report::new(title, trials.iter().all(|trial| trial.figures.passed()), trials);
    let name = |trial: &Trial| format!("{}, at {}", trial.system, trial.sessions);
    report.tables = summary_of("Trial", trials.iter().map(|trial| (name(trial), &trial.figures)));
    let rate = |system, sessions| spread(trials, system, sessions, |run| run.rounds_per_s);
    let p50 = |system, sessions| spread(trials, system, sessions, |run| run.latency.total.p50_ms);
    let range = |[lowest, _, highest]: [f64; 3]| format!("{} to {}", number(lowest), number(highest));
    let mut table =
        Table::new(["System", "sessions", "rounds/s", "spread", "ratio", "p50 ms", "spread", "ratio", "CPU-ms/round"]);
    for &sessions in &peer.sessions {
        for (system, _) in SYSTEMS {
            let compared = |own: [f64; 3], peer: [f64; 3]| [number(own[1]), range(own), number(own[1] / peer[1])];
            let rates = compared(rate(system, sessions), rate(SYSTEMS[0].0, sessions));
            let latencies = compared(p50(system, sessions), p50(SYSTEMS[0].0, sessions));
            let cpu = number(spread(trials, system, sessions, Figures::cpu_ms_per_round)[1]);
            table.row(system, [sessions.to_string()].into_iter().chain(rates).chain(latencies).chain([cpu]));
        }
    }
    report.tables.push(table);
    let medians = |system| peer.sessions.iter().map(|&sessions| (sessions as f64, rate(system, sessions)[1])).collect();
    let lines = SYSTEMS.map(|(system, _)| (system.to_owned(), medians(system))).into();
    report.plots.push(Plot { title: "Rounds a second".into(), x_label: "sessions", lines });
    report
}

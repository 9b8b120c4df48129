//! `goalpost loadtest`

mod flags;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::ValueEnum;
use goalpost_loadtest::faults::{self, Fault};
use goalpost_loadtest::report::{MAX_COLUMNS, Report};
use goalpost_loadtest::{Setting, experiments, library};
use indicatif::{ProgressBar, ProgressStyle};

use self::flags::{Load, Place, positive};
use crate::exit;
use crate::output::{Format, brief, harmless, say, table};
use crate::signals::stop_signal;

const INTERRUPTED: u8 = 130;
const PROGRESS_TICK: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    experiment: Option<Experiment>,
    #[command(flatten)]
    format: Format,
    /// Also write the report, with plots, as a page that stands alone
    #[arg(long, global = true, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Experiment {
    /// List the shipped scenarios, or print one
    Scenarios { name: Option<String> },
    /// Find the highest rate within a latency target, and the replicas and quota that a load needs
    Search {
        /// The target for a round's p99, the LLM's time included
        #[arg(long)]
        p99: humantime::Duration,
        /// The turns a second to plan for; by default the rate found
        #[arg(long, value_name = "RATE", value_parser = positive)]
        plan_for: Option<f64>,
        #[command(flatten)]
        load: Load,
    },
    /// Run a scenario once for each value of some of its fields
    Compare {
        /// Such as stored_sessions=10000,1000000 or local.drivers,local.verifiers=1,2,4
        #[arg(long, value_name = "FIELDS=VALUES")]
        vary: String,
        #[command(flatten)]
        load: Load,
    },
    /// Time reading a goal, a report and a log, listing, and replay
    Reads(Load),
    /// Kill, freeze and cut off a local deployment's processes under load, and check that nothing is lost
    Faults {
        /// By default all of them
        faults: Vec<Fault>,
        /// Change a field of the scenario `faults`, such as transport=nats
        #[arg(long, value_name = "FIELD=VALUE")]
        set: Vec<String>,
    },
    /// Run goalpost and Restate in turn on the same work; `./x bench` fetches and builds what this needs
    Peer {
        /// The `restate-server` program
        #[arg(long, value_name = "FILE")]
        restate_server: PathBuf,
        /// The worker in loadtest/peer, built for release
        #[arg(long, value_name = "FILE")]
        restate_worker: PathBuf,
        /// The numbers of sessions to try
        #[arg(long, value_delimiter = ',', default_value = "1,64,512", value_name = "SESSIONS")]
        at: Vec<usize>,
        /// How many times each is run
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        repeats: u8,
        #[command(flatten)]
        load: Load,
    },
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(Experiment::Scenarios { name }) = &args.experiment {
        return show_scenarios(name.as_deref());
    }
    // Now, so that a mistyped path does not cost a whole run.
    let page = args.html.as_deref().map(open_page).transpose()?;
    crate::server::allow_many_connections();
    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {prefix}{wide_msg}")?);
    progress.enable_steady_tick(PROGRESS_TICK);
    let (interrupted, format) = (stop_signal()?, args.format);
    let setting = args.place.setting(progress.clone(), interrupted.clone())?;
    let report = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(conduct(&args, &setting))
    });
    let report = report.await?;
    progress.finish_and_clear();
    let report = report
        .map_err(|error| if interrupted.is_cancelled() { exit::with_status(INTERRUPTED, error) } else { error })?;
    if let Some(mut page) = page {
        page.set_len(0).and_then(|()| page.write_all(report.html().as_bytes())).context("cannot write the page")?;
    }
    format.show(&report.json, |_| for_people(&report))?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn conduct(args: &Args, setting: &Setting) -> anyhow::Result<Report> {
    match &args.experiment {
        None | Some(Experiment::Scenarios { .. }) => experiments::run(setting, &args.load.scenario(&[])?).await,
        Some(Experiment::Search { p99, plan_for, load }) => {
            let search = experiments::Search { p99: **p99, plan_for: *plan_for };
            experiments::search(setting, &load.scenario(&[])?, &search).await
        }
        Some(Experiment::Compare { .. }) if args.place.has_provider() => {
            Err(exit::usage("compare would spend --max-spend once for each value; run them one by one"))
        }
        Some(Experiment::Compare { vary, load }) => {
            let (fields, values) = vary.split_once('=').ok_or_else(|| exit::usage("--vary takes FIELDS=VALUES"))?;
            let variant = |value: &str| {
                let changes: Vec<_> = fields.split(',').map(|field| format!("{field}={value}")).collect();
                anyhow::Ok((value.to_owned(), load.scenario(&changes)?))
            };
            let variants: Vec<_> = values.split(',').map(variant).collect::<Result<_, _>>()?;
            experiments::compare(setting, &load.scenario(&[])?.description, fields, &variants).await
        }
        Some(Experiment::Reads(load)) => experiments::reads(setting, &load.scenario(&[])?).await,
        Some(_) if !args.place.is_local_and_scripted() => {
            Err(exit::usage("this starts its own servers and uses the scripted LLM; drop --url and --provider-url"))
        }
        Some(Experiment::Faults { faults, set }) => {
            let faults = if faults.is_empty() { Fault::value_variants() } else { faults };
            faults::run(setting, &library::load("faults", set).map_err(exit::usage)?, faults).await
        }
        Some(Experiment::Peer { restate_server, restate_worker, at, repeats, load }) => {
            let (server, worker) = (restate_server.clone(), restate_worker.clone());
            let peer = experiments::Peer { server, worker, sessions: at.clone(), repeats: (*repeats).into() };
            experiments::against_peer(setting, &load.scenario(&[])?, &peer).await
        }
    }
}

fn open_page(path: &Path) -> anyhow::Result<File> {
    let opened = File::options().append(true).create(true).open(path);
    opened.map_err(|error| exit::usage(format!("cannot write {}: {error}", path.display())))
}

fn show_scenarios(name: Option<&str>) -> anyhow::Result<ExitCode> {
    let describe = |name: &str| anyhow::Ok([name.to_owned(), library::load(name, &[])?.description]);
    let text = match name {
        None => table(
            ["scenario", ""],
            library::SHIPPED.iter().map(|(name, _)| describe(name)).collect::<Result<Vec<_>, _>>()?,
        ),
        Some(name) => library::shipped(name)
            .ok_or_else(|| exit::usage(format!("no scenario is called {name}")))?
            .trim_end()
            .into(),
    };
    say(text).map(|()| ExitCode::SUCCESS)
}

fn for_people(report: &Report) -> String {
    let cells = |row: &Vec<String>| -> [String; MAX_COLUMNS] {
        std::array::from_fn(|column| row.get(column).map(|cell| harmless(cell)).unwrap_or_default())
    };
    let tables = report
        .tables
        .iter()
        .map(|rows| table(cells(&rows.0[0]).each_ref().map(String::as_str), rows.0[1..].iter().map(cells)));
    let parts = std::iter::once(brief(&report.title, 400)).chain(tables).chain([report.verdict().to_owned()]);
    parts.collect::<Vec<_>>().join("\n\n")
}

//! `goalpost eval`: how often a verifier rules wrongly on labelled cases.

mod case;
mod score;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use futures::{StreamExt, stream};
use goalpost_verifier::{NOT_CONFIGURED, Provider, ProviderConfig};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use crate::exit::{INFRASTRUCTURE, INTERRUPTED, usage, with_status};
use crate::output::{Format, remark};
use crate::signals::stop_signal;
use score::Score;
use trial::{Ruling, Trial};

/// After this many failures in a row, the provider is taken to be unusable.
const MAX_FAILURES: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// A JSON Lines file of labelled cases [default: the model-labelled set that goalpost ships]
    file: Option<PathBuf>,
    /// Run only the cases whose id or kind contains this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Call no model and approve every objective unseen, to measure what code alone stops
    #[arg(long)]
    blind: bool,
    /// How many cases are judged at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    verifier: ProviderConfig,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Every case is checked before the first one costs anything.
    let trials = trials(&args)?;
    let provider = if args.blind { None } else { Some(provider(&args.verifier).await?) };
    let verifier = provider.as_ref().map_or("none; every objective is approved unseen".to_owned(), Provider::describe);
    let count = trials.len();
    remark(format!("Judging {count} cases. Verifier: {verifier}"));

    let stop = stop_signal()?;
    let rulings = judge(trials, provider.as_ref(), args.parallel.into(), &stop).await?;
    let left = count - rulings.len();
    let score = Score::new(verifier, rulings);
    args.format.show(&score, Score::describe)?;
    if stop.is_cancelled() {
        return Err(with_status(INTERRUPTED, format!("interrupted; {left} cases were not judged")));
    } else if score.failed > 0 {
        let message = format!("the verifier failed on {} cases, and {left} were not tried", score.failed);
        return Err(with_status(INFRASTRUCTURE, message));
    }
    Ok(ExitCode::SUCCESS)
}

fn trials(args: &Args) -> anyhow::Result<Vec<Trial>> {
    let mut cases = case::read(args.file.as_deref())?;
    if let Some(text) = &args.only {
        cases.retain(|case| case.id.contains(text) || case.kind.contains(text));
    }
    if cases.is_empty() {
        return Err(usage(if args.only.is_some() { "no case matches --only" } else { "the file holds no case" }));
    }
    let trial = |case: case::Case| {
        let line = case.line;
        Trial::new(case).map_err(|problem| usage(format!("line {line} is not a valid goal: {}", problem.detail)))
    };
    cases.into_iter().map(trial).collect()
}

async fn provider(config: &ProviderConfig) -> anyhow::Result<Provider> {
    let provider =
        config.provider().map_err(usage)?.ok_or_else(|| usage(format!("{NOT_CONFIGURED}; or pass --blind")))?;
    provider.reach().await?;
    Ok(provider)
}

/// What was paid for is reported, also when the run ends early.
async fn judge(
    trials: Vec<Trial>,
    provider: Option<&Provider>,
    parallel: usize,
    stop: &CancellationToken,
) -> anyhow::Result<Vec<Ruling>> {
    let progress = ProgressBar::new(trials.len() as u64);
    let running = stream::iter(trials).map(|trial| trial.finish(provider)).buffer_unordered(parallel);
    let mut running = std::pin::pin!(running.take_until(stop.cancelled()));
    let (mut rulings, mut failures) = (Vec::new(), 0);
    while failures < MAX_FAILURES
        && let Some(ruling) = running.next().await
    {
        let ruling = ruling.map_err(|problem| anyhow::anyhow!(problem.detail))?;
        failures = if ruling.ruled.is_none() { failures + 1 } else { 0 };
        rulings.push(ruling);
        progress.inc(1);
    }
    progress.finish_and_clear();
    rulings.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(rulings)
}

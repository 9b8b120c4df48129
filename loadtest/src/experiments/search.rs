//! Finds the highest rate within a latency target, and works out what a given load needs.

use std::collections::BTreeSet;
use std::time::Duration;

use goalpost_schemas::Status;

use crate::figures::Figures;
use crate::processes::GENERATOR;
use crate::report::{Plot, Report, Table, count, number, summary_of};
use crate::rig::Rig;
use crate::{Scenario, Setting};

const FIRST_RATE: f64 = 250.0;
const MAX_STEPS: usize = 14;
/// The search ends when the lowest rate that failed is this close to the highest that held.
const PRECISION: f64 = 1.1;
/// Below this share of the offered rate, a backlog is growing.
const KEPT_UP: f64 = 0.95;
/// A plan leaves room for bursts, and for losing a replica.
const UTILISATION: f64 = 0.7;

pub struct Search {
    /// The target for a round's p99, the provider's time included.
    pub p99: Duration,
    /// The turns a second to plan for; by default the rate found.
    pub plan_for: Option<f64>,
}

/// Doubles the rate until one fails, then halves the gap.
#[derive(Default)]
struct Bracket {
    held: Option<f64>,
    failed: Option<f64>,
}

impl Bracket {
    fn next(&mut self, rate: f64, held: bool) -> Option<f64> {
        *(if held { &mut self.held } else { &mut self.failed }) = Some(rate);
        match self.held.zip(self.failed) {
            Some((held, failed)) => (failed > held * PRECISION).then(|| (held * failed).sqrt()),
            None if held => Some(rate * 2.0),
            None => (rate > 1.0).then_some(rate / 4.0),
        }
    }
}

/// Why a rate did not hold.
#[derive(Clone, Copy, PartialEq)]
enum Miss {
    Faults,
    Quota,
    Throttled,
    Generator,
    Latency,
    Backlog,
}

impl Miss {
    fn cause(self) -> &'static str {
        match self {
            Self::Faults => "wrong or no answers",
            Self::Quota => "the provider's quota",
            Self::Throttled => "a tenant's cap on requests",
            Self::Generator => "the generator",
            Self::Latency => "p99",
            Self::Backlog => "a growing backlog",
        }
    }

    /// More replicas would not have helped.
    fn is_external(self) -> bool {
        matches!(self, Self::Quota | Self::Throttled | Self::Generator)
    }
}

impl Search {
    fn miss(&self, run: &Figures) -> Option<Miss> {
        let is_slow = run.latency.total.p99_ms > self.p99.as_secs_f64() * 1000.0;
        let is_behind = run.generator.unsent_turns > 0
            || falls_behind(run.offered_per_s, run.rounds_per_s, run.seconds, run.latency.total.p50_ms);
        match () {
            () if !run.passed() => Some(Miss::Faults),
            () if !is_slow && !is_behind => None,
            () if run.llm.over_quota > 0 => Some(Miss::Quota),
            () if run.throttled_requests > 0 => Some(Miss::Throttled),
            () if run.generator.is_saturated() => Some(Miss::Generator),
            () if is_slow => Some(Miss::Latency),
            () => Some(Miss::Backlog),
        }
    }

    fn holds(&self, run: &Figures) -> bool {
        self.miss(run).is_none()
    }
}

/// The rounds under way at a window's two ends differ by chance, which at low rates would pass for a backlog.
fn falls_behind(offered_per_s: f64, rounds_per_s: f64, seconds: f64, round_ms: f64) -> bool {
    let three_deviations = 3.0 * (2.0 * offered_per_s * round_ms / 1000.0).sqrt();
    rounds_per_s < KEPT_UP * offered_per_s && (offered_per_s - rounds_per_s) * seconds > three_deviations
}

pub async fn search(setting: &Setting, scenario: &Scenario, search: &Search) -> anyhow::Result<Report> {
    let first = scenario.rate.unwrap_or(FIRST_RATE);
    let sessions = scenario.sessions.filter(|_| scenario.rate.is_some());
    let at = |rate| Scenario { rate: Some(rate), sessions, goals: None, ..scenario.clone() };
    at(first).check()?;
    let climb = async |rig: &mut Rig, _: Option<&_>| {
        let (mut runs, mut bracket, mut next) = (Vec::new(), Bracket::default(), Some(first));
        while let Some(rate) = next.filter(|_| runs.len() < MAX_STEPS && !rig.stage.llm.spent.is_cancelled()) {
            setting.progress.set_prefix(format!("{} turns/s: ", number(rate)));
            let run = rig.measure(&at(rate)).await?;
            next = bracket.next(rate, search.holds(&run)).filter(|_| run.faults.total() == 0);
            runs.push((rate, run));
        }
        Ok((runs, rig.registrar.admin.status().await?))
    };
    let (mut runs, status) = setting.with_rig(&at(first), climb).await?;
    runs.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(report(search, &runs, &status))
}

fn report(search: &Search, runs: &[(f64, Figures)], status: &Status) -> Report {
    let target = humantime::format_duration(search.p99);
    let best = runs.iter().rfind(|(_, run)| search.holds(run));
    let above_best = runs.iter().rev().map_while(|(_, run)| search.miss(run));
    let external_limit = above_best.last().filter(|miss| miss.is_external());
    let mut title = match best {
        Some((rate, _)) => format!("The highest rate with a p99 within {target} is {} turns/s", number(*rate)),
        None => format!("No rate had a p99 within {target}"),
    };
    if let Some(limit) = external_limit {
        title += &format!(". The limit was {}; lift it to learn how many replicas a load needs", limit.cause());
    }
    let figures: Vec<_> = runs.iter().map(|(_, run)| run).collect();
    let mut report = Report::new(title, figures.iter().all(|run| run.faults.total() == 0), figures);
    let name = |rate: f64, run| match search.miss(run) {
        None => format!("{} held", number(rate)),
        Some(miss) => format!("{} missed: {}", number(rate), miss.cause()),
    };
    report.tables = summary_of("Turns/s", runs.iter().map(|(rate, run)| (name(*rate, run), run)));
    let line = |name: &str, value: &dyn Fn(&Figures) -> f64| {
        (name.to_owned(), runs.iter().map(|(rate, run)| (*rate, value(run))).collect())
    };
    let latency = vec![line("p50", &|run| run.latency.total.p50_ms), line("p99", &|run| run.latency.total.p99_ms)];
    let plot = |title: &str, lines| Plot { title: title.to_owned(), x_label: "turns offered a second", lines };
    report.plots =
        vec![plot("Latency, ms", latency), plot("Rounds a second", vec![line("achieved", &|run| run.rounds_per_s)])];
    if let Some((rate, run)) = best {
        let load = search.plan_for.unwrap_or(*rate);
        let needs = plan(run, status, external_limit.is_none().then_some(*rate), load);
        let mut table = Table::new([&format!("To serve {} turns/s", number(load)), "needed"]);
        needs.iter().for_each(|(name, amount)| {
            table.row(name, [if amount.fract() == 0.0 { count(*amount as u64) } else { number(*amount) }])
        });
        report.tables.push(table);
        report.json["highest_rate"] = (*rate).into();
        report.json["plan"] = needs.into_iter().collect();
    }
    report
}

/// Scales what the best run used to `load`, in proportion. Replicas follow only from the deployment's own highest rate.
fn plan(run: &Figures, status: &Status, highest_rate: Option<f64>, load: f64) -> Vec<(String, f64)> {
    let verdicts_per_s = load * run.verdicts_per_s / run.rounds_per_s;
    let per_minute = |total: u64| (60.0 * verdicts_per_s * run.per_verdict(total) / UTILISATION).ceil();
    let in_flight = verdicts_per_s * run.latency.provider.mean_ms / 1000.0 / UTILISATION;
    let drivers: BTreeSet<_> = status.partitions.iter().filter_map(|partition| partition.driver.as_ref()).collect();
    let (verifiers, slots) = status.queue.as_ref().map_or((1, u64::MAX), |queue| (queue.workers, queue.slots));
    let mut needs = vec![
        ("provider quota, requests/min".to_owned(), per_minute(run.llm.calls - run.llm.over_quota)),
        ("provider quota, tokens/min".to_owned(), per_minute(run.llm.input_tokens + run.llm.output_tokens)),
        ("verifications at once, over all verifiers and tenants".to_owned(), in_flight.ceil().max(1.0)),
    ];
    if let Some(copies) = highest_rate.map(|highest| load / highest / UTILISATION) {
        needs.extend([
            ("verifiers".to_owned(), (verifiers as f64 * f64::max(copies, in_flight / slots as f64)).ceil()),
            ("drivers".to_owned(), (drivers.len() as f64 * copies).ceil()),
            ("gateways, for each one tested".to_owned(), copies.ceil()),
        ]);
    }
    let servers = run.processes.iter().filter(|(name, cost)| *name != GENERATOR && cost.cores > 0.0);
    needs.extend(
        servers.map(|(name, cost)| (format!("cores for {name}"), load * cost.cpu_ms_per_round / 1000.0 / UTILISATION)),
    );
    let per_day = |bytes_per_round: f64| load * bytes_per_round * 86_400.0 / 1e9;
    needs.extend(run.postgres.map(|cost| ("Postgres growth, GB/day".to_owned(), per_day(cost.stored_bytes_per_round))));
    needs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_rounds_under_way_are_no_backlog() {
        assert!(!falls_behind(14.7, 13.7, 3.0, 214.0));
        assert!(falls_behind(14.7, 13.7, 60.0, 214.0));
        assert!(falls_behind(5000.0, 4500.0, 10.0, 500.0));
    }

    #[test]
    fn the_search_closes_in_on_a_limit_from_above_and_below() {
        for limit in [3.0, 249.0, 5300.0, 90_000.0] {
            let mut bracket = Bracket::default();
            let steps = std::iter::successors(Some(FIRST_RATE), |rate| bracket.next(*rate, *rate <= limit)).count();
            assert!(steps <= MAX_STEPS && (limit / PRECISION..=limit).contains(&bracket.held.unwrap()), "{limit}");
        }
    }
}

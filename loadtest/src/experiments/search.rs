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

impl Search {
    fn holds(&self, run: &Figures) -> bool {
        let is_quick = run.latency.total.p99_ms <= self.p99.as_secs_f64() * 1000.0;
        run.passed() && is_quick && run.generator.unsent_turns == 0 && run.rounds_per_s >= KEPT_UP * run.offered_per_s
    }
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
    let title = match best {
        Some((rate, _)) => format!("The highest rate with a p99 within {target} is {} turns/s", number(*rate)),
        None => format!("No rate had a p99 within {target}"),
    };
    let figures: Vec<_> = runs.iter().map(|(_, run)| run).collect();
    let mut report = Report::new(title, figures.iter().all(|run| run.faults.total() == 0), figures);
    let name = |rate: f64, run| format!("{} {}", number(rate), if search.holds(run) { "held" } else { "missed" });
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
        let needs = plan(run, status, *rate, load);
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

/// Scales what the best run used to `load`, in proportion.
fn plan(run: &Figures, status: &Status, highest_rate: f64, load: f64) -> Vec<(String, f64)> {
    let verdicts_per_s = load * run.verdicts_per_s / run.rounds_per_s;
    let per_minute = |total: u64| (60.0 * verdicts_per_s * run.per_verdict(total) / UTILISATION).ceil();
    let in_flight = verdicts_per_s * run.latency.provider.mean_ms / 1000.0 / UTILISATION;
    let copies = load / highest_rate / UTILISATION;
    let drivers: BTreeSet<_> = status.partitions.iter().filter_map(|partition| partition.driver.as_ref()).collect();
    let (verifiers, slots) = status.queue.as_ref().map_or((1, u64::MAX), |queue| (queue.workers, queue.slots));
    let mut needs = vec![
        ("provider quota, requests/min".to_owned(), per_minute(run.llm.calls - run.llm.over_quota)),
        ("provider quota, tokens/min".to_owned(), per_minute(run.llm.input_tokens + run.llm.output_tokens)),
        ("verifications at once, over all verifiers and tenants".to_owned(), in_flight.ceil().max(1.0)),
        ("verifiers".to_owned(), (verifiers as f64 * f64::max(copies, in_flight / slots as f64)).ceil()),
        ("drivers".to_owned(), (drivers.len() as f64 * copies).ceil()),
        ("gateways, for each one tested".to_owned(), copies.ceil()),
    ];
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
    fn the_search_closes_in_on_a_limit_from_above_and_below() {
        for limit in [3.0, 249.0, 5300.0, 90_000.0] {
            let mut bracket = Bracket::default();
            let steps = std::iter::successors(Some(FIRST_RATE), |rate| bracket.next(*rate, *rate <= limit)).count();
            assert!(steps <= MAX_STEPS && (limit / PRECISION..=limit).contains(&bracket.held.unwrap()), "{limit}");
        }
    }
}

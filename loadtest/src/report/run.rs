//! The tables and plots of measured runs.

use std::collections::BTreeSet;

use super::{Plot, Table, count, number};
use crate::figures::{Figures, Point};
use crate::hosts::FaultKind;
use crate::scenario::Transport;
use crate::tally::Percentiles;

/// A run with this many points or more is also shown in tenths.
const POINTS_OF_A_LONG_RUN: usize = 40;

/// All there is to say of one run.
pub fn tables_of(figures: &Figures) -> Vec<Table> {
    let mut tables = vec![load(figures), latency(figures), llm(figures), processes(figures)];
    tables.extend(postgres(figures));
    tables.extend(over_time(figures));
    tables.push(answers(figures));
    tables
}

/// One row for each of several runs, and the faults of those that had any.
pub fn summary_of<'a>(heading: &str, runs: impl IntoIterator<Item = (String, &'a Figures)>) -> Vec<Table> {
    let mut table = Table::new([
        heading,
        "offered/s",
        "rounds/s",
        "p50 ms",
        "p99 ms",
        "max ms",
        "CPU-ms/round",
        "faults",
        "generator",
    ]);
    let mut failures = Vec::new();
    for (name, run) in runs {
        let Percentiles { p50_ms, p99_ms, max_ms, .. } = run.latency.total;
        let cells = [run.offered_per_s, run.rounds_per_s, p50_ms, p99_ms, max_ms, run.cpu_ms_per_round()].map(number);
        let generator = run.generator.limit.clone().unwrap_or("kept up".into());
        table.row(name, cells.into_iter().chain([count(run.faults.total()), generator]));
        failures.extend((!run.passed()).then(|| answers(run)));
    }
    std::iter::once(table).chain(failures).collect()
}

fn load(figures: &Figures) -> Table {
    let scenario = &figures.scenario;
    let through = if scenario.transport == Transport::Nats { "NATS" } else { "HTTP" };
    let shape = match scenario.rate {
        Some(rate) => format!("{} turns/s, open loop", number(rate)),
        None => format!("{} sessions", count(scenario.max_sessions() as u64)),
    };
    let mut table = Table::new(["Load", &format!("{shape}, through {through}, for {} s", number(figures.seconds))]);
    table.row("offered, turns/s", [number(figures.offered_per_s)]);
    table.row("achieved, rounds/s", [number(figures.rounds_per_s)]);
    table.row("achieved, verdicts/s", [number(figures.verdicts_per_s)]);
    if let Some(ideal) = figures.ideal_rounds_per_s() {
        table.row(
            "share of the ideal rate",
            [format!("{:.1}% of {}", 100.0 * figures.rounds_per_s / ideal, number(ideal))],
        );
    }
    table.row("largest backlog", [count(figures.largest_backlog)]);
    let kept_up = || format!("no; it used {:.0}% of a core", 100.0 * figures.generator.cores);
    table.row(
        "generator was the limit",
        [figures.generator.limit.as_ref().map_or_else(kept_up, |why| format!("yes: {why}"))],
    );
    table
}

fn latency(figures: &Figures) -> Table {
    let mut table = Table::new(["Latency from the scheduled send, ms", "p50", "p95", "p99", "max"]);
    let parts = figures.latency;
    let rows =
        [("round", parts.total), ("  queue", parts.queue), ("  provider", parts.provider), ("  commit", parts.commit)];
    let worst = figures.worst_tenant.as_ref().map(|(tenant, latency)| (format!("worst tenant, {tenant}"), *latency));
    let loops =
        (figures.loop_delay.count > 0).then(|| ("a loop's run, from when it was due".to_owned(), figures.loop_delay));
    for (name, row) in rows.map(|(name, row)| (name.to_owned(), row)).into_iter().chain(worst).chain(loops) {
        table.row(name, [row.p50_ms, row.p95_ms, row.p99_ms, row.max_ms].map(number));
    }
    table
}

fn llm(figures: &Figures) -> Table {
    let (mut table, totals) = (Table::new(["LLM", &figures.model]), figures.llm);
    table.row("calls per verdict", [number(figures.per_verdict(totals.calls))]);
    let [input, output] = [totals.input_tokens, totals.output_tokens].map(|tokens| number(figures.per_verdict(tokens)));
    table.row("tokens per verdict", [format!("{input} in, {output} out")]);
    table.row("calls over quota", [count(totals.over_quota)]);
    table.row("most calls in flight", [count(totals.most_in_flight)]);
    if figures.scenario.neighbours.is_some() {
        let (answered, held) = (count(totals.neighbours_answered), count(totals.neighbours_in_flight));
        table.row("the neighbours' calls", [format!("{answered} answered, {held} in flight at the end")]);
    }
    if let Some(spent) = figures.spent_usd {
        table.row("spent, at most", [format!("${spent:.4}")]);
    }
    table
}

fn processes(figures: &Figures) -> Table {
    let mut table = Table::new(["Processes started here", "CPU-ms/round", "cores", "peak MiB of the largest"]);
    for (name, cost) in &figures.processes {
        table.row(name, [cost.cpu_ms_per_round, cost.cores, cost.peak_memory_mib].map(number));
    }
    table.row("all", [figures.cpu_ms_per_round(), figures.processes.values().map(|cost| cost.cores).sum()].map(number));
    table
}

fn postgres(figures: &Figures) -> Option<Table> {
    let (mut table, cost) = (Table::new(["Postgres", ""]), figures.postgres?);
    table.row("bytes stored per round", [number(cost.stored_bytes_per_round)]);
    table.row("bytes of WAL per round", [number(cost.wal_bytes_per_round)]);
    table
        .row("connections", [format!("{}, at most {} busy in a sample", cost.connections, cost.most_busy_connections)]);
    Some(table)
}

fn over_time(figures: &Figures) -> Option<Table> {
    let points: Vec<_> =
        figures.timeline.iter().filter(|point| point.at_s > figures.scenario.ramp.0.as_secs_f64() + 0.5).collect();
    let mut table = Table::new(["Until, s", "rounds/s", "highest p99 ms", "MiB at the end"]);
    for tenth in points.chunks(points.len().div_ceil(10).max(1)) {
        let last = tenth.last()?;
        let rate = tenth.iter().map(|point| point.rounds_per_s).sum::<f64>() / tenth.len() as f64;
        let p99 = tenth.iter().map(|point| point.p99_ms).fold(0.0, f64::max);
        let memory: Vec<_> = last.memory_mib.iter().map(|(name, mib)| format!("{name} {mib:.0}")).collect();
        table.row(format!("{:.0}", last.at_s), [number(rate), number(p99), memory.join(", ")]);
    }
    (points.len() >= POINTS_OF_A_LONG_RUN).then_some(table)
}

fn answers(figures: &Figures) -> Table {
    let mut table = Table::new(["Goals", ""]);
    table.row("ended as they should", [count(figures.goals)]);
    table.row("logs read back", [count(figures.audited_goals as u64)]);
    let kinds = [FaultKind::Lost, FaultKind::Repeated, FaultKind::Disarmed, FaultKind::Wrong];
    let counts = kinds.map(|kind| count(figures.faults.counts.get(&kind).copied().unwrap_or(0)));
    table.row("lost, repeated, disarmed, wrong", [counts.join(", ")]);
    table.row(
        "requests failed, throttled",
        [[figures.failed_requests, figures.throttled_requests].map(count).join(", ")],
    );
    if let Some(cause) = &figures.last_failure {
        table.row("last failed request", [cause.clone()]);
    }
    if figures.latency.total.count == 0 {
        table.row("rounds measured", ["none".to_owned()]);
    }
    for fault in &figures.faults.examples {
        table.row(format!("{:?}", fault.kind).to_lowercase(), [fault.detail.clone()]);
    }
    table
}

pub fn plots_of(figures: &Figures) -> Vec<Plot> {
    let line = |name: &str, value: &dyn Fn(&Point) -> Option<f64>| {
        (name.to_owned(), figures.timeline.iter().filter_map(|point| Some((point.at_s, value(point)?))).collect())
    };
    let plot = |title: &str, lines| Plot { title: title.to_owned(), x_label: "seconds, the ramp included", lines };
    let processes: BTreeSet<_> = figures.timeline.iter().flat_map(|point| point.memory_mib.keys()).collect();
    let memory = processes.into_iter().map(|name| line(name, &|point| point.memory_mib.get(name).copied()));
    let answered = |point: &Point, value| (point.rounds_per_s > 0.0).then_some(value);
    vec![
        plot(
            "Rounds a second",
            vec![line("achieved", &|at| Some(at.rounds_per_s)), line("offered", &|at| Some(at.offered_per_s))],
        ),
        plot(
            "Latency, ms",
            vec![line("p50", &|at| answered(at, at.p50_ms)), line("p99", &|at| answered(at, at.p99_ms))],
        ),
        plot("Backlog", vec![line("turns not answered", &|at| Some(at.backlog as f64))]),
        plot("Memory of the largest process, MiB", memory.collect()),
    ]
}

//! One scenario, or several that differ in a few fields.

use crate::report::{Plot, Report, Table, number, plots_of, summary_of, tables_of};
use crate::{Scenario, Setting};

/// With neighbours, the load is measured twice on one deployment: alone, and then among them.
pub async fn run(setting: &Setting, scenario: &Scenario) -> anyhow::Result<Report> {
    let (alone, figures) = setting
        .with_rig(scenario, async |rig, _| {
            let figures = rig.measure(scenario).await?;
            let Some(neighbours) = &scenario.neighbours else { return Ok((None, figures)) };
            rig.crowd(neighbours).await?;
            Ok((Some(figures), rig.measure(scenario).await?))
        })
        .await?;
    let passed = figures.passed() && alone.iter().all(|alone| alone.passed());
    let mut report = Report::new(&scenario.description, passed, &figures);
    (report.tables, report.plots) = (tables_of(&figures), plots_of(&figures));
    if let Some(alone) = alone {
        let runs = [("alone".to_owned(), &alone), ("among the neighbours".to_owned(), &figures)];
        let mut tables = summary_of("Neighbours", runs);
        let (before, after) = (alone.latency.total, figures.latency.total);
        let ratios = [
            figures.offered_per_s / alone.offered_per_s,
            figures.rounds_per_s / alone.rounds_per_s,
            after.p50_ms / before.p50_ms,
            after.p99_ms / before.p99_ms,
            after.max_ms / before.max_ms,
        ];
        tables[0].row("ratio", ratios.map(number));
        report.tables.extend(tables);
        report.json["alone"] = serde_json::to_value(alone)?;
    }
    Ok(report)
}

/// Runs each named variant with tenants, or a local deployment, of its own.
pub async fn compare(
    setting: &Setting,
    title: &str,
    heading: &str,
    variants: &[(String, Scenario)],
) -> anyhow::Result<Report> {
    let mut runs = Vec::new();
    for (name, scenario) in variants {
        setting.progress.set_prefix(format!("{heading} = {name}: "));
        runs.push(setting.with_rig(scenario, async |rig, _| rig.measure(scenario).await).await?);
    }
    let named = || variants.iter().map(|(name, _)| name.clone()).zip(&runs);
    let mut report = Report::new(title, runs.iter().all(|run| run.passed()), &runs);
    report.tables = summary_of(heading, named());
    let mut details = Table::new([heading, "rate against the first", "peak MiB of each process"]);
    for (name, run) in named() {
        let memory = run.processes.iter().map(|(process, cost)| format!("{process} {:.0}", cost.peak_memory_mib));
        details.row(name, [number(run.rounds_per_s / runs[0].rounds_per_s), memory.collect::<Vec<_>>().join(", ")]);
    }
    report.tables.push(details);
    let plots: Vec<_> = runs.iter().map(plots_of).collect();
    let first_line = |(plots, (name, _)): (&Vec<Plot>, &(String, _))| (name.clone(), plots[0].lines[0].1.clone());
    let lines = plots.iter().zip(variants).map(first_line).collect();
    report.plots.push(Plot { title: format!("Rounds a second, by {heading}"), x_label: plots[0][0].x_label, lines });
    Ok(report)
}

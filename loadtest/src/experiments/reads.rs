//! Times what people read, one request at a time, small and large.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use goalpost_client::GoalQuery;
use goalpost_schemas::Phase;

use crate::audit::whole_log;
use crate::deployment::Local;
use crate::report::{Report, Table, count, number};
use crate::rig::Rig;
use crate::tally::{Percentiles, Timings};
use crate::{Scenario, Setting};

const MAX_REPEATS: u64 = 200;
/// No repeat starts after this.
const TIME_PER_READ: Duration = Duration::from_secs(1);
const LONG_GOAL_ROUNDS: u32 = 1000;

struct Stopwatch<'a> {
    rig: &'a Rig,
    rows: Vec<(String, Percentiles)>,
}

impl Stopwatch<'_> {
    async fn time<T, E>(&mut self, name: &str, read: impl AsyncFn() -> Result<T, E>) -> anyhow::Result<()>
    where
        Result<T, E>: Context<T, E>,
    {
        self.rig.progress.set_message(name.to_owned());
        let (mut timings, began) = (Timings::default(), Instant::now());
        for _ in (0..MAX_REPEATS).take_while(|repeat| *repeat == 0 || began.elapsed() < TIME_PER_READ) {
            let asked = Instant::now();
            read().await.context(name.to_owned())?;
            timings.add(asked.elapsed());
        }
        self.rows.push((name.to_owned(), timings.percentiles()));
        Ok(())
    }
}

/// Stores the scenario's `stored_sessions`, runs one goal of the usual length and one long one, and reads.
pub async fn reads(setting: &Setting, scenario: &Scenario) -> anyhow::Result<Report> {
    let long = Scenario { rounds_per_goal: LONG_GOAL_ROUNDS, ..scenario.clone() };
    let rows = setting.with_rig(&long, async |rig, local| time_reads(rig, local, scenario).await).await?;
    let title =
        format!("Reads among {} stored sessions in {} tenants", count(scenario.stored_sessions), scenario.tenants);
    let mut report = Report::new(title, true, rows.iter().cloned().collect::<std::collections::BTreeMap<_, _>>());
    let mut table = Table::new(["Read", "times", "p50 ms", "max ms"]);
    rows.iter().for_each(|(name, row)| table.row(name, [count(row.count), number(row.p50_ms), number(row.max_ms)]));
    report.tables.push(table);
    Ok(report)
}

async fn time_reads(
    rig: &mut Rig,
    local: Option<&Local>,
    scenario: &Scenario,
) -> anyhow::Result<Vec<(String, Percentiles)>> {
    let mut sessions = Vec::new();
    for rounds_per_goal in [scenario.rounds_per_goal, LONG_GOAL_ROUNDS] {
        let one_goal = Scenario {
            rounds_per_goal,
            goals: Some(1),
            rate: None,
            sessions: Some(1),
            audited_goals: 1,
            ..scenario.clone()
        };
        let run = rig.measure(&one_goal).await?;
        ensure!(run.passed(), "a goal of {rounds_per_goal} rounds went wrong: {:?}", run.faults.examples);
        sessions.push((rounds_per_goal, rig.registrar.session(&rig.stage.hosts.roster, run.finished[0].session)));
    }
    let mut watch = Stopwatch { rig, rows: Vec::new() };
    for (rounds, session) in &sessions {
        let entries = count(whole_log(session).await?.len() as u64);
        watch.time(&format!("a goal of {rounds} rounds"), async || session.goal().await).await?;
        watch.time(&format!("its report, after {rounds} rounds"), async || session.report().await).await?;
        watch.time(&format!("its whole log, {entries} entries"), async || whole_log(session).await).await?;
    }
    let client = sessions[0].1.client();
    let cursor = client.goals(&GoalQuery::default()).await?.next_cursor;
    let listings = [
        ("a tenant's goals, first page", GoalQuery::default()),
        ("a tenant's goals, second page", GoalQuery { cursor, ..GoalQuery::default() }),
        ("its goals in a rare phase", GoalQuery { phase: Some(Phase::Completed), ..GoalQuery::default() }),
        ("a search that finds none", GoalQuery { search: Some("no such words".into()), ..GoalQuery::default() }),
    ];
    for (name, query) in &listings {
        watch.time(name, async || client.goals(query).await).await?;
    }
    watch.time("its usage", async || client.usage(None, None).await).await?;
    if let Some(Local { launcher, .. }) = local {
        watch.time("goalpost --version", async || launcher.run(&["--version"]).await).await?;
        watch.time("goalpost replay --check", async || launcher.run(&["replay", "--check"]).await).await?;
        watch.time("goalpost replay", async || launcher.run(&["replay"]).await).await?;
    }
    Ok(watch.rows)
}

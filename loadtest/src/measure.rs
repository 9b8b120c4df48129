//! One measured run: the load, the samples taken beside it, and the figures made of both.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use goalpost_store::{Footprint, Store};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::figures::{Cost, Figures, GeneratorHealth, Latency, Point, PostgresCost};
use crate::generator::{Generator, Stage};
use crate::hosts::Hosts;
use crate::processes::{GENERATOR, Group, Processes};
use crate::scenario::Scenario;
use crate::tally::{Percentiles, Tally};

const MAX_POINTS: u32 = 600;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const MIB: f64 = (1 << 20) as f64;

pub struct Instruments {
    processes: Arc<Mutex<Processes>>,
    store: Option<Store>,
    pub progress: ProgressBar,
}

struct Sample {
    at: Instant,
    groups: BTreeMap<String, Group>,
    postgres: Option<Footprint>,
}

/// What was seen while the load ran.
struct Observed {
    first: Sample,
    last: Sample,
    timeline: Vec<Point>,
}

impl Instruments {
    pub fn new(store: Option<Store>, progress: ProgressBar) -> anyhow::Result<Self> {
        Ok(Self { processes: Arc::new(Mutex::new(Processes::new()?)), store, progress })
    }

    /// Runs the scenario's load for its duration, or until `stop`.
    pub async fn measure<H: Hosts>(
        &self,
        stage: &Arc<Stage<H>>,
        scenario: &Scenario,
        stop: &CancellationToken,
    ) -> anyhow::Result<Figures> {
        stage.llm.begin(scenario);
        stage.hosts.resends().take();
        let generator = Generator::new(stage.clone(), scenario, stop.child_token());
        let load = AbortOnDropHandle::new(tokio::spawn({
            let generator = generator.clone();
            async move {
                let _over = generator.over.clone().drop_guard();
                generator.run().await
            }
        }));
        let observed = self.observe(&generator, scenario, &stage.llm.spent).await?;
        self.progress.set_message("waiting for the last answers");
        let unsent = load.await?;
        Ok(figures(stage, scenario, &generator.tally.lock(), observed, unsent))
    }

    async fn observe<H: Hosts>(
        &self,
        generator: &Generator<H>,
        scenario: &Scenario,
        spent: &CancellationToken,
    ) -> anyhow::Result<Observed> {
        let from = generator.began + generator.ramp;
        let is_open_ended = scenario.goals.is_some();
        let (mut timeline, mut previous, mut first) = (Vec::new(), generator.began, None);
        loop {
            let span = if is_open_ended { generator.began.elapsed() * 10 } else { scenario.duration.0 };
            let step = previous + SHORTEST_INTERVAL.max(span / MAX_POINTS);
            let boundary = if first.is_none() { Some(from) } else { (!is_open_ended).then(|| from + span) };
            let next = boundary.filter(|boundary| *boundary < step + SHORTEST_INTERVAL / 2).unwrap_or(step);
            let is_last = tokio::select! {
                () = tokio::time::sleep_until(next.into()) => first.is_some() && Some(next) == boundary,
                () = generator.over.cancelled() => true,
                () = spent.cancelled() => true,
            };
            let now = Instant::now();
            if is_last {
                generator.tally.lock().until = Some(now);
                generator.over.cancel();
            }
            let mut point = point(&mut generator.tally.lock(), now - generator.began, now - previous);
            let sample = self.sample().await?;
            if now - previous >= SHORTEST_INTERVAL / 4 {
                point.memory_mib = sample.groups.iter().map(|(name, group)| (name.clone(), mib(group))).collect();
                point.busy_connections = sample.postgres.map(|postgres| postgres.busy_connections);
                self.progress.set_message(point.to_string());
                timeline.push(point);
            }
            previous = now;
            match first {
                Some(first) if is_last => return Ok(Observed { first, last: sample, timeline }),
                None if is_last => return Ok(Observed { first: sample, last: self.sample().await?, timeline }),
                None if next == from => first = Some(sample),
                _ => {}
            }
        }
    }

    async fn sample(&self) -> anyhow::Result<Sample> {
        let processes = self.processes.clone();
        let (at, groups) = tokio::task::spawn_blocking(move || (Instant::now(), processes.lock().sample())).await?;
        let postgres = match &self.store {
            // A database that is slow or down is for the hosts to notice.
            Some(store) => tokio::time::timeout(SHORTEST_INTERVAL, store.footprint()).await.ok().and_then(Result::ok),
            None => None,
        };
        Ok(Sample { at, groups, postgres })
    }
}

fn mib(group: &Group) -> f64 {
    group.memory_bytes as f64 / MIB
}

fn point(tally: &mut Tally, elapsed: Duration, length: Duration) -> Point {
    let interval = std::mem::take(&mut tally.interval);
    let latency = interval.latency.percentiles();
    Point {
        at_s: elapsed.as_secs_f64(),
        offered_per_s: interval.offered as f64 / length.as_secs_f64(),
        rounds_per_s: latency.count as f64 / length.as_secs_f64(),
        backlog: tally.backlog,
        p50_ms: latency.p50_ms,
        p99_ms: latency.p99_ms,
        memory_mib: BTreeMap::new(),
        busy_connections: None,
    }
}

fn figures<H: Hosts>(stage: &Stage<H>, scenario: &Scenario, tally: &Tally, seen: Observed, unsent: usize) -> Figures {
    let seconds = tally.until.map_or(0.0, |until| (until - tally.from).as_secs_f64());
    let per_second = |count: u64| if seconds > 0.0 { count as f64 / seconds } else { 0.0 };
    let processes = costs(&seen, tally.rounds);
    let worst = tally.by_tenant.iter().map(|(index, timings)| (*index, timings.percentiles()));
    let worst = worst.max_by(|(_, a), (_, b)| a.p99_ms.total_cmp(&b.p99_ms)).zip(stage.roster.as_ref());
    let (failed_requests, throttled_requests) = stage.hosts.resends().take();
    let cores = processes.get(GENERATOR).map_or(0.0, |cost| cost.cores);
    Figures {
        scenario: scenario.clone(),
        model: stage.llm.model().to_owned(),
        spent_usd: stage.llm.spent_usd(),
        seconds,
        offered_per_s: per_second(tally.offered),
        rounds_per_s: per_second(tally.rounds),
        verdicts_per_s: per_second(tally.verdicts),
        verdicts: tally.verdicts_with_ramp,
        largest_backlog: tally.largest_backlog,
        latency: Latency {
            total: tally.total.percentiles(),
            queue: tally.queue.percentiles(),
            provider: tally.provider.percentiles(),
            commit: tally.commit.percentiles(),
        },
        worst_tenant: worst.map(|((index, latency), roster)| (roster.tenants[index].id.clone(), latency)),
        longest_wait_ms: tally.longest_wait.as_secs_f64() * 1000.0,
        llm: stage.llm.totals(),
        goals: tally.goals,
        audited_goals: 0,
        loop_delay: Percentiles::default(),
        faults: tally.faults.clone(),
        failed_requests,
        throttled_requests,
        last_failure: (failed_requests > 0).then(|| stage.hosts.resends().last_cause()),
        generator: GeneratorHealth::new(cores, tally.lateness.percentiles().p99_ms, unsent),
        processes,
        postgres: postgres_cost(&seen, tally.rounds),
        timeline: seen.timeline,
        finished: tally.finished.clone(),
    }
}

fn costs(seen: &Observed, rounds: u64) -> BTreeMap<String, Cost> {
    let wall_ms = (seen.last.at - seen.first.at).as_secs_f64() * 1000.0;
    let cost = |(name, last): (&String, &Group)| {
        let cpu_ms = last.cpu_ms.saturating_sub(seen.first.groups.get(name).map_or(0, |first| first.cpu_ms)) as f64;
        let memory = seen.timeline.iter().filter_map(|point| point.memory_mib.get(name).copied());
        let peak_memory_mib = memory.fold(mib(last), f64::max);
        (name.clone(), Cost { cpu_ms_per_round: cpu_ms / rounds as f64, cores: cpu_ms / wall_ms, peak_memory_mib })
    };
    seen.last.groups.iter().map(cost).collect()
}

fn postgres_cost(seen: &Observed, rounds: u64) -> Option<PostgresCost> {
    let (first, last) = seen.first.postgres.zip(seen.last.postgres)?;
    let per_round = |first: i64, last: i64| (last - first) as f64 / rounds as f64;
    Some(PostgresCost {
        stored_bytes_per_round: per_round(first.database_bytes, last.database_bytes),
        wal_bytes_per_round: per_round(first.wal_bytes, last.wal_bytes),
        connections: last.connections,
        most_busy_connections: seen.timeline.iter().filter_map(|point| point.busy_connections).max().unwrap_or(0),
    })
}

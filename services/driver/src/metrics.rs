//! What a driver tells Prometheus.

use std::sync::LazyLock;

use goalpost_schemas::Source;
use goalpost_schemas::internal::{Input, Reply};
use goalpost_telemetry::metrics::prometheus_client::metrics::counter::Counter;
use goalpost_telemetry::metrics::prometheus_client::metrics::family::Family;
use goalpost_telemetry::metrics::prometheus_client::metrics::gauge::Gauge;
use goalpost_telemetry::metrics::prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use goalpost_telemetry::metrics::{register, seconds_histogram};

use crate::draft::Draft;
use crate::request::{Request, Work};

type Label<T = &'static str> = (&'static str, T);

pub struct Metrics {
    pub commit_seconds: Histogram,
    pub lag_seconds: Histogram,
    pub batch_inputs: Histogram,
    pub cache_misses: Counter,
    pub lanes_lost: Counter,
    pub shards_held: Gauge,
    inputs: Family<[Label; 2], Counter>,
    partition_held: Family<[Label<u16>; 1], Gauge>,
    rounds: Counter,
    agent_tokens: Family<[Label; 1], Counter>,
    goals_ended: Family<[Label; 2], Counter>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    commit_seconds: register("driver_commit_seconds", "The time that a batch's commit took", seconds_histogram()),
    lag_seconds: register(
        "driver_lag_seconds",
        "At each batch, for how long the lane's partitions have had more inputs waiting than a batch holds",
        seconds_histogram(),
    ),
    batch_inputs: register("driver_batch_inputs", "Inputs in a batch", Histogram::new(exponential_buckets(1., 2., 10))),
    cache_misses: register("driver_cache_misses", "Sessions that were read from Postgres", Counter::default()),
    lanes_lost: register("driver_leases_lost", "Times that an error cost a lane its partitions", Counter::default()),
    inputs: register("driver_inputs", "Inputs decided, by kind and outcome", Family::default()),
    shards_held: register("driver_shards_held", "Shards that this driver holds, of 256 in all", Gauge::default()),
    partition_held: register("driver_partition_held", "1 while this driver holds the partition", Family::default()),
    rounds: register("rounds", "Rounds offered", Counter::default()),
    agent_tokens: register("agent_tokens", "Tokens that hosts reported", Family::default()),
    goals_ended: register("goals_ended", "Goals that were completed, blocked or cleared", Family::default()),
});

impl Metrics {
    pub fn count(&self, request: &Request, reply: &Reply) {
        let kind = match &request.work {
            Work::Sent { envelope, .. } => match envelope.input {
                Input::Events { .. } => "events",
                Input::Act { .. } | Input::Loop { .. } => "command",
                Input::Tool(_) => "tool",
                Input::Verdict(_) => "verdict",
                Input::Purge { .. } => "purge",
            },
            Work::Wake | Work::Broken => "clock",
        };
        let outcome = match reply {
            Reply::Problem(problem) if problem.status == 500 => "set_aside",
            Reply::Problem(_) => "refused",
            _ => "applied",
        };
        self.inputs.get_or_create(&[("kind", kind), ("outcome", outcome)]).inc();
    }

    pub fn count_committed(&self, draft: &Draft) {
        self.rounds.inc_by(draft.new_rounds);
        for (_, usage) in draft.spent.iter().filter(|(source, _)| *source == Source::Agent) {
            self.agent_tokens.get_or_create(&[("direction", "input")]).inc_by(usage.input);
            self.agent_tokens.get_or_create(&[("direction", "output")]).inc_by(usage.output);
        }
        for ended in draft.webhooks.iter().map(|webhook| &webhook.data) {
            let code = ended.reason.as_ref().map_or("", |reason| reason.code.as_str());
            self.goals_ended.get_or_create(&[("phase", ended.phase.as_str()), ("code", code)]).inc();
        }
    }

    pub fn move_partitions(&self, before: &[u16], after: &[u16]) {
        let changes =
            before.iter().map(|partition| (partition, -1)).chain(after.iter().map(|partition| (partition, 1)));
        for (partition, change) in changes {
            self.partition_held.get_or_create(&[("partition", *partition)]).inc_by(change);
        }
    }
}

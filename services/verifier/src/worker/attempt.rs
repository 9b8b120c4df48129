//! One attempt at a job: its evidence, one call, and the verdict's way to the driver.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use goalpost_bus::Bus;
use goalpost_schemas::internal::{Envelope, Input, Job, Outcome, RequestKey, TurnEvidence, Verdict};
use goalpost_schemas::{Hash, Millis, SessionKey, ToolCall, Usage};
use goalpost_store::Store;

use tokio::sync::Semaphore;
use tracing::{Instrument, Span};

use super::providers::Providers;
use crate::messages::{Assignment, Ended, Next};
use crate::metrics;
use crate::provider::{Attempt, Provider, Question, Setback};

/// Stored evidence can be 16 MiB, so only a few jobs hold theirs at once, and only until their request is built.
const MAX_EVIDENCE_READS: usize = 4;
/// More than a request shows, since it shortens the calls that it is given.
const MAX_CALL_BYTES: usize = 1 << 20;

type Evidence = (TurnEvidence, Vec<(u64, ToolCall)>);

pub struct Attempts {
    providers: Providers,
    store: Store,
    bus: Bus,
    evidence_reads: Semaphore,
}

impl Attempts {
    pub fn new(providers: Providers, store: Store, bus: Bus) -> Self {
        Self { providers, store, bus, evidence_reads: Semaphore::new(MAX_EVIDENCE_READS) }
    }

    pub async fn run(self: Arc<Self>, assignment: Assignment) -> Ended {
        let (ticket, job) = (assignment.ticket, assignment.job.clone());
        let span = goalpost_telemetry::span!(
            job.trace.as_deref(),
            "verify",
            otel.kind = "consumer",
            goalpost.tenant = job.tenant.as_str(),
            goalpost.goal = job.id.goal,
        );
        // Otherwise the job would come back with each sweep, and panic for ever.
        let attempt = AssertUnwindSafe(self.attempt(assignment, &span)).catch_unwind().await;
        let Attempt { usage, result } =
            attempt.unwrap_or_else(|_| failed("the verifier broke on this turn's evidence".into()));
        let tokens = usage.as_ref().map_or(0, |usage| usage.input + usage.output);
        let (outcome, next) = match result {
            Ok(outcome) => (outcome, Next::Done),
            Err(setback) => (Outcome::Spent, next_after(setback)),
        };
        if next == Next::Done || usage.is_some() {
            self.deliver(&job, usage, outcome).instrument(span).await;
        }
        Ended { ticket, tokens, next }
    }

    async fn attempt(&self, assignment: Assignment, span: &Span) -> Attempt {
        let Assignment { job, turn, verifier, window, give_up, .. } = assignment;
        if let Some(why) = give_up {
            return failed(why);
        }
        let provider = match self.providers.for_job(&job, verifier.as_deref()).await {
            Ok(provider) => provider,
            Err(error) => return failed(format!("{error:#}")),
        };
        let window = window.unwrap_or(u64::MAX).min(provider.window());
        match self.question(&provider, &job, turn, window).await {
            Ok(Some(question)) => provider.ask(question, span).await,
            Ok(None) => failed("this turn's evidence is no longer stored".into()),
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "cannot read a job's evidence");
                let why = "the turn's evidence could not be read".to_owned();
                Attempt { usage: None, result: Err(Setback::Transient { why, retry_after: None, rate_limited: false }) }
            }
        }
    }

    async fn question(
        &self,
        provider: &Arc<Provider>,
        job: &Arc<Job>,
        inline: Option<Box<[u8]>>,
        window: u64,
    ) -> anyhow::Result<Option<Question>> {
        let inline = inline.and_then(|turn| TurnEvidence::from_stored(&turn).ok());
        if let (Some(turn), None) = (&inline, job.brief.calls) {
            return Ok(Some(provider.question(&job.brief, turn, &[], window)));
        }
        let _reading = self.evidence_reads.acquire().await?;
        let Some((turn, calls)) = Box::pin(self.evidence(job, inline)).await? else { return Ok(None) };
        let (provider, job) = (provider.clone(), job.clone());
        match tokio::task::spawn_blocking(move || provider.question(&job.brief, &turn, &calls, window)).await {
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            built => Ok(Some(built?)),
        }
    }

    async fn evidence(&self, job: &Job, inline: Option<TurnEvidence>) -> goalpost_store::Result<Option<Evidence>> {
        let key = SessionKey::of(&job.tenant, &job.session);
        let turn = if inline.is_some() { inline } else { self.store.turn_evidence(key, job.brief.turn).await? };
        let calls = match job.brief.calls {
            Some(calls) => self.store.call_evidence(key, calls, MAX_CALL_BYTES).await?,
            None => Vec::new(),
        };
        Ok(turn.map(|turn| (turn, calls)))
    }

    /// Resends until a driver answers. The key is this attempt's own, so its tokens count once.
    async fn deliver(&self, job: &Job, usage: Option<Usage>, outcome: Outcome) {
        let (began, label) = (Instant::now(), metrics::label(&outcome));
        if matches!(outcome, Outcome::Failed { .. }) {
            tracing::warn!(tenant = %job.tenant, goal = job.id.goal, "a verification failed; the goal's reason says why");
        }
        let verdict = Input::Verdict(Verdict { job: job.id.clone(), usage, outcome });
        let mut envelope = Envelope::new(job.tenant.clone(), job.session.clone(), verdict);
        envelope.key = Some(RequestKey { hash: Hash(rand::random()), keep_reply: false });
        loop {
            match self.bus.submit(&envelope).await {
                Ok(_) => return metrics::count_verdict(label, began.elapsed()),
                Err(problem) if problem.status == 503 => {}
                Err(problem) if problem.status == 413 && shorten(&mut envelope) => {}
                Err(problem) => {
                    return tracing::warn!(goal = job.id.goal, code = problem.code, "a driver refused a verdict");
                }
            }
        }
    }
}

/// An answer that fits no message meets nothing. Left undelivered, it would be paid for again after each sweep.
fn shorten(envelope: &mut Envelope) -> bool {
    let Input::Verdict(Verdict { outcome: outcome @ Outcome::Decoded { .. }, .. }) = &mut envelope.input else {
        return false;
    };
    *outcome = Outcome::Undecoded { why: "the verifier's answer was too long".to_owned() };
    true
}

fn failed(why: String) -> Attempt {
    Attempt { usage: None, result: Ok(Outcome::Failed { why }) }
}

fn next_after(setback: Setback) -> Next {
    let millis = |wait: Duration| Millis::try_from(wait.as_millis()).unwrap_or(Millis::MAX);
    match setback {
        Setback::Transient { why, retry_after, rate_limited } => {
            Next::Retry { why, after_ms: retry_after.map(millis), rate_limited }
        }
        Setback::TooLong { why, window } => Next::Smaller { why, window },
        Setback::Amended => Next::Retry {
            why: "the verifier asked for another form of request".to_owned(),
            after_ms: None,
            rate_limited: false,
        },
    }
}

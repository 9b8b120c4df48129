//! Judges one turn with no queue, for commands that try a verifier.

use backon::BackoffBuilder;
use goalpost_schemas::internal::{Brief, Outcome, TurnEvidence};
use goalpost_schemas::{Tokens, ToolCall};
use tracing::Span;

use super::{MAX_SHRINKS, Provider, Setback};
use crate::queue::BACKOFF;

/// A person is waiting, so it gives up far sooner than the queue.
const MAX_RETRIES: usize = 4;
const MAX_RETRY_AFTER_SECONDS: u64 = 60;

#[derive(Debug)]
pub struct Judgement {
    /// Never [`Outcome::Spent`].
    pub outcome: Outcome,
    /// Of every attempt together.
    pub spent: Tokens,
}

impl Provider {
    /// Asks as a worker would. `calls` are the newest tool calls with their log `seq`, oldest first.
    pub async fn judge(&self, brief: &Brief, turn: &TurnEvidence, calls: &[(u64, ToolCall)]) -> Judgement {
        let (mut window, mut shrinks) = (self.window(), 0);
        let mut waits = BACKOFF.with_max_times(MAX_RETRIES).build();
        let mut spent = Tokens::default();
        let outcome = loop {
            let attempt = self.ask(self.question(brief, turn, calls, window), &Span::current()).await;
            attempt.usage.iter().for_each(|usage| spent.add(usage));
            match attempt.result {
                Ok(outcome) => break outcome,
                Err(Setback::Amended) => {}
                Err(Setback::TooLong { why, .. }) if shrinks == MAX_SHRINKS => break Outcome::Failed { why },
                Err(Setback::TooLong { window: smaller, .. }) => (window, shrinks) = (smaller, shrinks + 1),
                Err(Setback::Transient { why, retry_after, .. }) => {
                    let wait = waits.next().map(|wait| wait.max(retry_after.unwrap_or_default()));
                    match wait.filter(|wait| wait.as_secs() <= MAX_RETRY_AFTER_SECONDS) {
                        Some(wait) => tokio::time::sleep(wait).await,
                        None => break Outcome::Failed { why },
                    }
                }
            }
        };
        Judgement { outcome, spent }
    }
}

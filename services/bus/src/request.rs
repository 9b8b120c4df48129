//! Sends an input to the driver that holds its session, until that driver answers.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use async_nats::{Message, Subject};
use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use goalpost_schemas::internal::{Envelope, Reply};
use goalpost_schemas::{Problem, SessionKey};
use tokio::time::Instant;

use crate::outbox::{Request, TRACEPARENT, headers};
use crate::{Bus, parcels, subjects};

/// How long an input is resent: longer than a dead driver's partitions take to move. An envelope's deadline should
/// be this far away.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// The wait goes on past a deadline, so that a commit made just before it is still heard of.
const PAST_DEADLINE: Duration = Duration::from_secs(2);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_millis(200))
    .with_jitter()
    .without_max_times();

/// Room in a message for its trace header.
const HEADER_BYTES: usize = 128;

impl Bus {
    /// Returns the driver's reply, never [`Reply::Problem`]. A 503 means that no driver answered in time.
    /// The current span's context travels in the message's headers.
    pub async fn submit(&self, envelope: &Envelope) -> Result<Reply, Problem> {
        let shard = SessionKey::of(&envelope.tenant, &envelope.session).shard();
        let mut payload = Vec::with_capacity(512 + envelope.unread_events.len());
        parcels::push(&mut payload, envelope, &envelope.unread_events);
        let (payload, limit) = (Bytes::from(payload), self.client().max_payload());
        if payload.len() + HEADER_BYTES > limit {
            let detail = format!("apart from its evidence, a request must fit a NATS message of {limit} bytes");
            return Err(Problem::too_large(detail));
        }
        // Headers are costly, so an input that is not traced has none.
        let span = tracing::Span::current();
        let trace = span.id().and_then(|_| goalpost_telemetry::traceparent(&span));
        let (give_up, mut pauses) = (Instant::now() + PATIENCE + PAST_DEADLINE, None);
        loop {
            let until = give_up.min(Instant::now() + ATTEMPT_TIMEOUT);
            match self.attempt(subjects::inputs(shard), payload.clone(), trace.clone(), until).await {
                Err(problem) if problem.status == 503 => {}
                answer => return answer,
            }
            tokio::time::sleep(pauses.get_or_insert_with(|| BACKOFF.build()).next().unwrap_or_default()).await;
            if Instant::now() >= give_up {
                return Err(Problem::unavailable("no driver answered in time; send the request again"));
            }
        }
    }

    /// Whether a driver has just made a commit for us. Each call asks for another shard.
    pub async fn ping_drivers(&self) -> bool {
        static NEXT_SHARD: AtomicU8 = AtomicU8::new(0);
        let subject = subjects::ping(NEXT_SHARD.fetch_add(37, Ordering::Relaxed));
        self.attempt(subject.into(), Bytes::new(), None, Instant::now() + ATTEMPT_TIMEOUT).await.is_ok()
    }

    /// Publishes a message that may be lost. It is dropped while NATS is out of reach, so that the caller never waits.
    pub async fn tell(&self, subject: Subject, payload: Vec<u8>, trace: Option<&str>) {
        let sent = match trace {
            _ if !self.is_connected() => return,
            Some(trace) => self.client().publish_with_headers(subject, headers(trace), payload.into()).await,
            None => self.client().publish(subject, payload.into()).await,
        };
        if let Err(error) = sent {
            tracing::warn!(%error, "a message was not sent");
        }
    }

    async fn attempt(
        &self,
        to: Subject,
        payload: Bytes,
        trace: Option<String>,
        until: Instant,
    ) -> Result<Reply, Problem> {
        if !self.is_connected() {
            return Err(Problem::unavailable("NATS is out of reach"));
        }
        let (reply_to, mut expected) = self.mailbox.expect();
        let exchange = async {
            self.outbox.requests.send(Request { to, reply_to, payload, trace }).await.ok();
            decode(&(&mut expected.reply).await.unwrap_or_default())
        };
        tokio::time::timeout_at(until, exchange).await.unwrap_or_else(|_| Err(Problem::unavailable("no reply came")))
    }
}

fn decode(reply: &[u8]) -> Result<Reply, Problem> {
    match serde_json::from_slice(reply) {
        Ok(Reply::Problem(problem)) => Err(problem),
        Ok(reply) => Ok(reply),
        Err(_) => Err(Problem::unavailable("no driver answered")),
    }
}

/// The trace context that a sender put in the message's headers.
pub fn traceparent_of(message: &Message) -> Option<&str> {
    Some(message.headers.as_ref()?.get(TRACEPARENT)?.as_str())
}

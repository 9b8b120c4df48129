//! Sends an input to the driver that holds its session, until that driver answers.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use async_nats::{HeaderMap, Message, Request, RequestErrorKind, Subject};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use goalpost_schemas::internal::{Envelope, Reply};
use goalpost_schemas::{Problem, SessionKey};

use crate::{Bus, subjects};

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
const TRACEPARENT: &str = "traceparent";

impl Bus {
    /// Returns the driver's reply, never [`Reply::Problem`]. A 503 means that no driver answered in time.
    /// The current span's context travels in the message's headers.
    pub async fn submit(&self, envelope: &Envelope) -> Result<Reply, Problem> {
        let shard = SessionKey::of(&envelope.tenant, &envelope.session).shard();
        let payload = Bytes::from(serde_json::to_vec(envelope).expect("an envelope is plain data"));
        let trace = goalpost_telemetry::traceparent(&tracing::Span::current());
        let attempts = (|| self.attempt(shard, payload.clone(), trace.as_deref()))
            .retry(BACKOFF)
            .when(|problem| problem.status == 503);
        let timed_out = |_| Err(Problem::unavailable("no driver answered in time; send the request again"));
        tokio::time::timeout(PATIENCE + PAST_DEADLINE, attempts).await.unwrap_or_else(timed_out)
    }

    /// Whether a driver has just made a commit for us. Each call asks for another shard.
    pub async fn ping_drivers(&self) -> bool {
        static NEXT_SHARD: AtomicU8 = AtomicU8::new(0);
        let subject = subjects::ping(NEXT_SHARD.fetch_add(37, Ordering::Relaxed));
        let request = Request::new().timeout(Some(ATTEMPT_TIMEOUT));
        self.is_connected() && self.client().send_request(subject, request).await.is_ok_and(|m| decode(&m).is_ok())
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

    async fn attempt(&self, shard: u8, payload: Bytes, trace: Option<&str>) -> Result<Reply, Problem> {
        if !self.is_connected() {
            return Err(Problem::unavailable("NATS is out of reach"));
        }
        let mut request = Request::new().payload(payload).timeout(Some(ATTEMPT_TIMEOUT));
        if let Some(trace) = trace {
            request = request.headers(headers(trace));
        }
        match self.client().send_request(subjects::inputs(shard), request).await {
            Ok(message) => decode(&message),
            Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => Err(Problem::too_large(format!(
                "apart from its evidence, a request must fit a NATS message of {} bytes; send less at once",
                self.client().max_payload()
            ))),
            Err(error) => Err(Problem::unavailable(error.to_string())),
        }
    }
}

fn headers(trace: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(TRACEPARENT, trace);
    headers
}

fn decode(message: &Message) -> Result<Reply, Problem> {
    match serde_json::from_slice(&message.payload) {
        Ok(Reply::Problem(problem)) => Err(problem),
        Ok(reply) => Ok(reply),
        Err(error) => Err(Problem::unavailable(format!("the driver's reply does not decode: {error}"))),
    }
}

/// The trace context that a sender put in the message's headers.
pub fn traceparent_of(message: &Message) -> Option<&str> {
    Some(message.headers.as_ref()?.get(TRACEPARENT)?.as_str())
}

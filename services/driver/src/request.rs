//! A message, decoded into the work that it asks for.

use std::panic::catch_unwind;

use goalpost_bus::async_nats::Subject;
use goalpost_bus::subjects::{self, Kind};
use goalpost_bus::{Message, parcels, traceparent_of};
use goalpost_evidence::digest;
use goalpost_schemas::internal::{Envelope, Input, TurnDigest, TurnEvidence, protect_hash};
use goalpost_schemas::{
    EventBatch, EventKind, MAX_INLINE_EVIDENCE_BYTES, Problem, SessionKey, admit, json, read_events,
};
use tracing::Span;

use crate::cache::{Cache, Cached};

pub struct Request {
    pub key: SessionKey,
    pub work: Work,
    pub reply_to: Option<Subject>,
    /// Ends with the reply.
    pub span: Span,
}

pub enum Work {
    Sent {
        envelope: Box<Envelope>,
        turns: Vec<Turn>,
    },
    Wake,
    /// An input of this session could not be applied.
    Broken,
}

/// The evidence taken out of a successful turn.
pub struct Turn {
    /// The index of its event.
    pub event: usize,
    pub evidence: TurnEvidence,
    ahead: Option<TurnDigest>,
}

impl Turn {
    pub fn digest(&self, protect: &[String]) -> TurnDigest {
        let ahead = self.ahead.as_ref().filter(|ahead| ahead.protect == protect_hash(protect));
        ahead.cloned().unwrap_or_else(|| digest(&self.evidence, protect))
    }
}

impl Request {
    pub fn own(key: SessionKey, work: Work) -> Self {
        Self { key, work, reply_to: None, span: Span::none() }
    }

    pub fn decode(shard: u8, message: &Message) -> Result<Self, Problem> {
        let kind = subjects::kind(&message.subject);
        let mut envelope = match kind {
            Kind::Events => from_host(&message.payload)?,
            _ => from_service(&message.payload)?,
        };
        let key = SessionKey::of(&envelope.tenant, &envelope.session);
        if key.shard() != shard {
            let detail = format!("this session's events go to {}", subjects::events(key.shard()));
            return Err(Problem::new(400, "wrong_subject", detail));
        }
        // A host's message may start a trace. For one of our own, its sender has chosen.
        let is_traced = message.headers.is_some() || kind == Kind::Events;
        let span = if is_traced { process_span(message, &envelope, key) } else { Span::none() };
        let turns = take_turns(&mut envelope.input);
        Ok(Self { key, work: Work::Sent { envelope, turns }, reply_to: reply_subject(message), span })
    }

    /// Goes by the cached goal, which an earlier input may yet change. A panic is left for the decision to meet.
    pub fn digest_ahead(&mut self, cache: &Cache) {
        let Work::Sent { turns, .. } = &mut self.work else { return };
        for turn in turns {
            let Some(protect) = cache.peek(self.key).and_then(Cached::protect) else { return };
            turn.ahead = catch_unwind(|| digest(&turn.evidence, protect)).ok();
        }
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        if let Work::Sent { envelope, .. } = &self.work { Some(envelope) } else { None }
    }
}

/// NATS does not check a reply subject against the sender's permissions, so ours are never replied to.
pub fn reply_subject(message: &Message) -> Option<Subject> {
    message.reply.clone().filter(|subject| !subject.starts_with("goalpost.v1."))
}

fn process_span(message: &Message, envelope: &Envelope, key: SessionKey) -> Span {
    let shard = key.shard();
    goalpost_telemetry::span!(
        traceparent_of(message),
        "process goalpost.v1.inputs.{shard}",
        otel.kind = "consumer",
        messaging.system = "nats",
        messaging.operation.name = "process",
        messaging.operation.type = "process",
        messaging.destination.name = %message.subject,
        messaging.destination.partition.id = %format_args!("{shard:02x}"),
        goalpost.tenant = %envelope.tenant,
        goalpost.session.key = %key,
    )
}

fn from_service(payload: &[u8]) -> Result<Box<Envelope>, Problem> {
    let (envelope, body) = parcels::read(payload).next().unwrap_or_default();
    let mut envelope: Box<Envelope> = json::parse(envelope)?;
    if let Input::Events { events, .. } = &mut envelope.input
        && !body.is_empty()
    {
        *events = read_events(body)?;
    }
    Ok(envelope)
}

fn from_host(payload: &[u8]) -> Result<Box<Envelope>, Problem> {
    let EventBatch { tenant, session, mut events, after } = json::parse(payload)?;
    admit(&mut events)?;
    if events.iter().map(|event| event.evidence_bytes()).sum::<usize>() > MAX_INLINE_EVIDENCE_BYTES {
        let detail = format!("on NATS a message holds at most {MAX_INLINE_EVIDENCE_BYTES} bytes of evidence; use HTTP");
        return Err(Problem::too_large(detail));
    }
    Ok(Box::new(Envelope::new(tenant, session, Input::Events { events, stored: Vec::new(), after })))
}

fn take_turns(input: &mut Input) -> Vec<Turn> {
    let Input::Events { events, .. } = input else { return Vec::new() };
    let take = |(index, event): (usize, &mut goalpost_schemas::Event)| {
        let EventKind::Succeeded(turn) = &mut event.kind else { return None };
        let evidence = TurnEvidence { diff: turn.diff.take()?, checks: turn.checks.take().unwrap_or_default() };
        Some(Turn { event: index, evidence, ahead: None })
    };
    events.iter_mut().enumerate().filter_map(take).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_made_ahead_is_not_used_once_the_protected_paths_have_changed() {
        let diff = "diff --git a/spec.md b/spec.md\n--- a/spec.md\n+++ b/spec.md\n@@ -1 +1 @@\n-a\n+b\n".to_owned();
        let evidence = TurnEvidence { diff, checks: Vec::new() };
        let turn = Turn { event: 0, ahead: Some(digest(&evidence, &[])), evidence };
        assert!(turn.digest(&[]).protected.is_empty());
        assert_eq!(turn.digest(&["spec.md".to_owned()]).protected.len(), 1);
    }
}

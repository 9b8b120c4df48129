//! What hosts call: events in, commands out. Small events cost no database read here.

use std::time::Duration;

use goalpost_schemas::internal::{Envelope, Input, Reply, StoredEvidence};
use goalpost_schemas::{Commands, Event, MAX_INLINE_EVIDENCE_BYTES, Problem, SessionCommands, SessionKey, read_events};
use schemars::JsonSchema;
use serde::Deserialize;

use super::unexpected_reply;
use crate::api::{Body, Call, Events, Result, SMALL_BODY_BYTES, Written};
use crate::live::{Poll, follow_commands};
use crate::{Gateway, offload};

const MAX_WAIT_S: f64 = 60.0;

#[derive(Deserialize, JsonSchema)]
pub struct PollQuery {
    /// Only commands with a higher `seq` are wanted.
    after: Option<u64>,
    /// Seconds to wait while there are none; never more than 60.
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

impl PollQuery {
    fn wait(&self) -> Result<Duration> {
        let wait = Duration::try_from_secs_f64(self.wait.unwrap_or(0.0).clamp(-1.0, MAX_WAIT_S));
        wait.map_err(|_| Problem::invalid("wait must be a number of seconds, 0 or more"))
    }
}

pub async fn post(mut call: Call) -> Result<Written<Commands>> {
    let query: PollQuery = call.query()?;
    let (tenant, session, wait) = (call.tenant()?, call.session()?, query.wait()?);
    let (key, idempotency_key) = (SessionKey::of(&tenant, &session), call.idempotency_key()?);
    let after = query.after.unwrap_or(if query.wait.is_some() { 0 } else { u64::MAX });
    let body = call.body(usize::MAX).await?;
    let (gateway, caller) = call.end();
    // A small body goes to the driver unread.
    let (unread_events, (events, stored)) = match body.bytes.len() {
        _ if body.is_blank() => return Err(Problem::invalid("the body is empty; send a JSON array of events")),
        ..=SMALL_BODY_BYTES => (body.bytes, Default::default()),
        _ => (Vec::new(), Box::pin(take_events(&gateway, key, body)).await?),
    };

    let poll = (!wait.is_zero()).then(|| Poll::open(gateway.clone(), caller, key, after));
    let envelope =
        Envelope { unread_events, ..Envelope::new(tenant, session, Input::Events { events, stored, after }) };
    let reply = match idempotency_key {
        Some(_) => Box::pin(gateway.command(envelope, idempotency_key)).await?,
        None => gateway.bus.submit(&{ envelope }).await?,
    };
    let Reply::Commands(commands) = reply else { return Err(unexpected_reply()) };
    match poll {
        Some(poll) if commands.is_empty() => poll.wait(wait).await,
        _ => Ok((&Commands { commands }).into()),
    }
}

async fn take_events(gateway: &Gateway, key: SessionKey, mut body: Body) -> Result<(Vec<Event>, Vec<StoredEvidence>)> {
    // The body stays, emptied, so that its evidence counts against the memory budget until it is stored.
    let parse_and_free = move || {
        let events = read_events(body.json()?)?;
        body.bytes = Vec::new();
        Result::<_>::Ok((events, body))
    };
    let (events, _reservation) = gateway.compute(parse_and_free).await??;
    if events.iter().map(Event::evidence_bytes).sum::<usize>() <= MAX_INLINE_EVIDENCE_BYTES {
        return Ok((events, Vec::new()));
    }
    offload::store_evidence(gateway, key, events).await
}

pub async fn commands(mut call: Call) -> Result<Written<Commands>> {
    call.check_tenant().await?;
    let query: PollQuery = call.query()?;
    let (key, wait) = (call.session_key()?, query.wait()?);
    let (gateway, caller) = call.end();
    let mut poll = Poll::open(gateway, caller, key, query.after.unwrap_or(0));
    let commands = poll.read().await?;
    if commands.is_empty() { poll.wait(wait).await } else { Ok((&Commands { commands }).into()) }
}

pub async fn all_commands(mut call: Call) -> Result<Events<SessionCommands>> {
    call.check_tenant().await?;
    let tenant = call.tenant()?;
    let (gateway, caller) = call.end();
    Ok(Events::new(follow_commands(gateway, caller, tenant)?, |_| None))
}

//! What leaves a lane after its commit: jobs, commands and replies. Any of it may be lost, at the cost of time.

use goalpost_bus::async_nats::Subject;
use goalpost_bus::{Bus, parcels, subjects};
use goalpost_schemas::internal::{JobNews, Reply};
use goalpost_schemas::{Problem, SessionCommands, SessionKey, json};

use crate::batch::{Batch, encode};
use crate::draft::Draft;
use crate::request::Request;

/// Small enough that the verifier starts on the first jobs while the last are on their way.
const JOBS_MESSAGE_BYTES: usize = 32 * 1024;

pub async fn announce(bus: &Bus, batch: &mut Batch, requests: &[Request]) {
    // Jobs go first, since they have the longest way ahead.
    let mut jobs = Vec::new();
    for (news, turn) in batch.drafts.values().filter_map(job_news) {
        parcels::push(&mut jobs, &news, turn);
        if jobs.len() > JOBS_MESSAGE_BYTES {
            publish_jobs(bus, std::mem::take(&mut jobs)).await;
        }
    }
    if !jobs.is_empty() {
        publish_jobs(bus, jobs).await;
    }
    for (key, draft) in &batch.drafts {
        publish_commands(bus, *key, draft).await;
    }
    // The gateway reads a goal that does not fit a message from its row.
    let max_bytes = bus.client().max_payload();
    let replies =
        batch.replies.drain(..).map(|reply| if reply.len() > max_bytes { encode(&Reply::Done) } else { reply });
    let owed: Vec<_> =
        requests.iter().zip(replies).filter_map(|(request, reply)| Some((request.reply_to.as_ref()?, reply))).collect();
    bus.reply_all(owed).await;
}

pub async fn refuse(bus: &Bus, reply_to: Option<Subject>, problem: Problem) {
    respond(bus, reply_to, encode(&Reply::Problem(problem))).await;
}

pub async fn respond(bus: &Bus, reply_to: Option<Subject>, reply: Vec<u8>) {
    if let Some(subject) = reply_to {
        bus.tell(subject, reply, None).await;
    }
}

/// With the turn's evidence, if it is at hand.
fn job_news(draft: &Draft) -> Option<(JobNews, &[u8])> {
    let session = &draft.cached.session;
    if session.job_id() == draft.job_before {
        return None;
    }
    let Some(mut job) = session.job() else {
        let (tenant, id) = (session.tenant().clone(), draft.job_before.clone()?);
        // The verifier needs no word of a job that its own verdict ended.
        let was_dropped = draft.purged || draft.entries.iter().any(|entry| entry.fact == goalpost_core::Fact::Dropped);
        return was_dropped.then(|| (JobNews::Withdrawn { tenant, session: session.id().clone(), id }, &[][..]));
    };
    job.trace = draft.trace.clone();
    let turn = draft.evidence.iter().find(|(seq, ..)| *seq == job.brief.turn).and_then(|(.., body)| body.inline());
    Some((JobNews::Asked(job), turn.unwrap_or_default()))
}

async fn publish_jobs(bus: &Bus, jobs: Vec<u8>) {
    bus.tell(Subject::from_static(subjects::JOBS), jobs, None).await;
}

async fn publish_commands(bus: &Bus, key: SessionKey, draft: &Draft) {
    let (session, previous) = (draft.session(), draft.command_seq_before);
    if session.command_seq() > previous {
        let (tenant, commands) = (session.tenant().clone(), session.commands(previous));
        let subject = subjects::commands(&tenant, key).into();
        let message = SessionCommands { tenant, session: session.id().clone(), previous, commands };
        let span = goalpost_telemetry::span!(
            draft.trace.as_deref(),
            "send goalpost.v1.commands.{tenant}.{key}",
            otel.kind = "producer",
            messaging.system = "nats",
            messaging.operation.name = "send",
            messaging.operation.type = "send",
            goalpost.commands = message.commands.len(),
        );
        let trace = span.id().and_then(|_| goalpost_telemetry::traceparent(&span));
        bus.tell(subject, json::bytes(&message), trace.as_deref()).await;
    }
}

//! One batch: one read for what is not cached, decisions in memory, one commit.

use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use foldhash::{HashMap, HashMapExt};
use goalpost_core::{Input, Session};
use goalpost_schemas::internal::{Envelope, Reply};
use goalpost_schemas::{Hash, Millis, Problem, SessionKey, Source, json, now};
use goalpost_store::{Lease, Loaded, Outage, Result, RowSizes, SessionRow};
use tracing::Instrument;

use crate::cache::{Cache, Cached};
use crate::draft::Draft;
use crate::metrics::METRICS;
use crate::request::{Request, Work};

/// A command this close to its deadline is refused, rather than left to fail the whole commit.
const DEADLINE_MARGIN_MS: Millis = 500;

/// What was decided. Nobody hears of it before its commit.
pub struct Batch {
    pub drafts: HashMap<SessionKey, Draft>,
    /// One for each request.
    pub replies: Vec<Vec<u8>>,
    /// Sessions that could not be opened.
    refused: HashMap<SessionKey, Problem>,
    kept_replies: HashMap<(SessionKey, Hash), Vec<u8>>,
    deadline: Option<Millis>,
    pub now: Millis,
}

impl Batch {
    pub async fn decide(lease: &Lease, cache: &mut Cache, outages: &[Outage], requests: &[Request]) -> Result<Self> {
        let mut batch = Self {
            drafts: HashMap::with_capacity(requests.len()),
            replies: Vec::with_capacity(requests.len()),
            refused: HashMap::new(),
            kept_replies: HashMap::new(),
            deadline: None,
            now: 0,
        };
        batch.open(lease, cache, requests).await?;
        batch.now = now();
        for request in requests {
            let reply = request.span.in_scope(|| batch.answer(request, outages));
            batch.replies.push(reply);
        }
        Ok(batch)
    }

    async fn open(&mut self, lease: &Lease, cache: &mut Cache, requests: &[Request]) -> Result<()> {
        let mut missing: HashMap<SessionKey, Option<&Envelope>> = HashMap::new();
        for request in requests {
            if let Entry::Vacant(slot) = self.drafts.entry(request.key) {
                match cache.take(request.key) {
                    Some(cached) => _ = slot.insert(Draft::new(cached)),
                    None => {
                        let sent = missing.entry(request.key).or_default();
                        *sent = sent.or(request.envelope());
                    }
                }
            }
        }
        let wanted: Vec<_> = missing.iter().map(|(key, sent)| (*key, sent.map(|envelope| &envelope.tenant))).collect();
        let keyed: Vec<_> = requests.iter().filter_map(|request| Some((request.key, kept_key(request)?))).collect();
        let (loaded, kept) = tokio::try_join!(lease.load(&wanted), lease.kept_replies(&keyed))?;
        self.kept_replies.extend(kept);
        METRICS.cache_misses.inc_by(missing.len() as u64);
        for ((key, sent), loaded) in missing.into_iter().zip(loaded) {
            match open_session(key, sent, loaded) {
                Ok(cached) => _ = self.drafts.insert(key, Draft::new(Box::new(cached))),
                Err(problem) => _ = self.refused.insert(key, problem),
            }
        }
        Ok(())
    }

    fn answer(&mut self, request: &Request, outages: &[Outage]) -> Vec<u8> {
        let kept_key = kept_key(request);
        if let Some(first) = kept_key.and_then(|hash| self.kept_replies.get(&(request.key, hash))) {
            return first.clone();
        }
        let reply = self.apply(request, outages).unwrap_or_else(Reply::Problem);
        METRICS.count(request, &reply);
        let json = encode(&reply);
        let is_final = !matches!(&reply, Reply::Problem(problem) if problem.status >= 500);
        if let (Some(hash), Some(draft)) = (kept_key.filter(|_| is_final), self.drafts.get_mut(&request.key)) {
            draft.replies.push((hash, json.clone()));
            self.kept_replies.insert((request.key, hash), json.clone());
        }
        json
    }

    fn apply(&mut self, request: &Request, outages: &[Outage]) -> Result<Reply, Problem> {
        let Some(draft) = self.drafts.get_mut(&request.key) else { return Err(self.refused[&request.key].clone()) };
        let now = self.now;
        if let Some(deadline) = request.envelope().and_then(|envelope| envelope.deadline) {
            if deadline < now + DEADLINE_MARGIN_MS {
                return Err(Problem::unavailable("the command timed out before a driver could apply it"));
            }
            self.deadline = Some(self.deadline.map_or(deadline, |earliest| earliest.min(deadline)));
        }
        if draft.trace.is_none() || !request.span.is_none() {
            draft.trace = goalpost_telemetry::traceparent(&request.span);
        }
        // A decision works on a copy of the session, so one that panics leaves the draft as it was.
        let applied = catch_unwind(AssertUnwindSafe(|| {
            draft.account_for(outages, now)?;
            match &request.work {
                Work::Sent { envelope, turns } => draft.apply(envelope, turns, now),
                Work::Wake => draft.decide(Input::Wake, None, now).map(|()| Reply::Done),
                Work::Broken => draft.decide(Input::Broken, None, now).map(|()| Reply::Done),
            }
        }));
        applied.unwrap_or_else(|_| {
            tracing::error!(session = %request.key, "an input broke the state machine, and is set aside");
            _ = catch_unwind(AssertUnwindSafe(|| draft.decide(Input::Broken, None, now)));
            Err(set_aside())
        })
    }

    /// Even a batch that writes nothing passes the fence, since its answers come from the cache.
    pub async fn commit(&mut self, lease: &mut Lease, requests: &[Request]) -> Result<()> {
        self.drafts.values_mut().for_each(|draft| draft.finish(self.now));
        let mut writes = goalpost_store::Batch { deadline: self.deadline, ..Default::default() };
        let sizes: Vec<_> = self.drafts.iter().map(|(key, draft)| add_writes(&mut writes, *key, draft)).collect();
        let began = Instant::now();
        lease.commit(writes).instrument(commit_span(requests)).await?;
        METRICS.batch_inputs.observe(requests.len() as f64);
        METRICS.commit_seconds.observe(began.elapsed().as_secs_f64());
        for (draft, sizes) in self.drafts.values_mut().zip(sizes) {
            if let Some(sizes) = sizes {
                draft.cached.note_written(sizes);
            }
            METRICS.count_committed(draft);
        }
        Ok(())
    }
}

fn open_session(key: SessionKey, sent: Option<&Envelope>, loaded: Loaded) -> Result<Cached, Problem> {
    let is_purge = |envelope: &Envelope| matches!(envelope.input, goalpost_schemas::internal::Input::Purge { .. });
    let empty = |envelope: &Envelope| Cached::new(Session::new(envelope.tenant.clone(), envelope.session.clone()));
    match (loaded, sent) {
        (Loaded::Found(Ok(stored)), _) => Ok((*stored).into()),
        (Loaded::Found(Err(error)), _) => {
            tracing::error!(session = %key, %error, "a session is skipped; `goalpost replay` rebuilds its row");
            Err(Problem::new(500, "internal_error", "the session's row cannot be read; `goalpost replay` rebuilds it"))
        }
        (Loaded::New, Some(envelope)) => Ok(empty(envelope)),
        (Loaded::NoSuchTenant, Some(envelope)) if is_purge(envelope) => Ok(empty(envelope)),
        _ => Err(Problem::new(404, "no_such_tenant", "there is no such tenant")),
    }
}

/// Returns the sizes of the session's row, if that is written.
fn add_writes<'a>(writes: &mut goalpost_store::Batch<'a>, key: SessionKey, draft: &'a Draft) -> Option<RowSizes> {
    let Cached { session, listing, seen, .. } = &*draft.cached;
    writes.purged.extend(draft.purged.then_some(key));
    writes.evidence_purged.extend(draft.evidence_purged.then_some(key));
    writes.evidence.extend(draft.evidence.iter().map(|(seq, is_call, body)| (key, *seq, *is_call, body)));
    writes.replies.extend(draft.replies.iter().map(|(request, reply)| (key, *request, &reply[..])));
    writes.webhooks.extend(draft.webhooks.iter().map(|webhook| (key, webhook)));
    if draft.new_rounds > 0 {
        writes.usage.entry((session.tenant(), Source::Agent, "")).or_default().rounds += draft.new_rounds;
    }
    for (source, usage) in &draft.spent {
        let model = usage.model.as_deref().unwrap_or_default();
        writes.usage.entry((session.tenant(), *source, model)).or_default().tokens.add(usage);
    }
    if !draft.overflowing_ids.is_empty() {
        writes.seen.push((key, session.log_seq(), &draft.overflowing_ids));
    }
    if !draft.entries.is_empty() {
        writes.log.push((key, session, &draft.entries));
    } else if !draft.listing_changed {
        return None;
    }
    let mut row = SessionRow::new(key, session, &seen.recent);
    if let Some(listing) = listing.as_ref().filter(|_| draft.listing_changed) {
        row = row.listed(listing, draft.cached.has_unstored_terms());
    }
    let sizes = row.sizes();
    writes.sessions.push(row);
    Some(sizes)
}

fn kept_key(request: &Request) -> Option<Hash> {
    request.envelope()?.key.filter(|key| key.keep_reply).map(|key| key.hash)
}

pub fn encode(reply: &Reply) -> Vec<u8> {
    let mut encoded = Vec::with_capacity(128);
    json::append(&mut encoded, reply);
    encoded
}

pub fn set_aside() -> Problem {
    Problem::new(
        500,
        "internal_error",
        "this input could not be applied and is set aside; the driver's log has the cause",
    )
}

/// Below the first traced input, and linked to the others.
fn commit_span(requests: &[Request]) -> tracing::Span {
    let mut traced = requests.iter().map(|request| &request.span).filter(|span| !span.is_none());
    let Some(first) = traced.next() else { return tracing::Span::none() };
    let span = goalpost_telemetry::child_span!(
        first,
        "commit_batch",
        otel.kind = "client",
        db.system.name = "postgresql",
        messaging.batch.message_count = requests.len() as i64,
    );
    traced.filter_map(goalpost_telemetry::traceparent).for_each(|other| goalpost_telemetry::add_link(&span, &other));
    span
}

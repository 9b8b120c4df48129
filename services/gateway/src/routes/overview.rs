//! What spans a tenant's sessions: lists, counts, usage and bulk resume.

use std::time::SystemTime;

use futures::StreamExt;
use goalpost_core::Session;
use goalpost_schemas::internal::{Act, Envelope, Input};
use goalpost_schemas::{
    Ceilings, GoalCounts, GoalPage, Hash, ListedGoal, MAX_NAME_BYTES, Phase, Problem, ReasonCode, Refusal, Resume,
    ResumeAll, Resumed, SessionKey, Spent, UsageReport,
};
use goalpost_store::{GoalFilter, Place, UsageFilter};
use schemars::JsonSchema;
use serde::Deserialize;

use super::paging::{PageQuery, bad_cursor};
use crate::Gateway;
use crate::access::Caller;
use crate::api::{Call, Json, Result};

const NOT_CLEARED: &[Phase] = &[Phase::Active, Phase::Paused, Phase::Blocked, Phase::Completed];
const RESUMES_AT_ONCE: usize = 64;
const RESUMES_PER_PAGE: usize = 512;
const MAX_REFUSALS_SHOWN: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct GoalQuery {
    /// Any but `cleared`, unless set.
    phase: Option<Phase>,
    /// Only goals that stopped with this `reason.code`.
    code: Option<ReasonCode>,
    /// Text in the session, the name or the start of the objective, in any case.
    #[schemars(length(max = MAX_NAME_BYTES))]
    q: Option<String>,
}

pub async fn goals(mut call: Call) -> Result<Json<GoalPage<ListedGoal>>> {
    call.check_tenant().await?;
    let (query, page, tenant) = (call.query::<GoalQuery>()?, call.query::<PageQuery>()?, call.tenant_or_all()?);
    if query.q.as_ref().is_some_and(|text| text.chars().count() > MAX_NAME_BYTES) {
        return Err(Problem::invalid(format!("q may be at most {MAX_NAME_BYTES} characters long")));
    }
    let phases = query.phase.as_ref().map_or(NOT_CLEARED, std::slice::from_ref);
    let filter = GoalFilter { tenant: tenant.as_ref(), phases, code: query.code, text: query.q.as_deref() };
    let after = page.cursor.as_deref().map(|cursor| read_cursor(cursor).ok_or_else(bad_cursor)).transpose()?;
    let (sessions, next) = call.caller.scan(call.gateway.store.goals(&filter, after, page.limit()?)).await?;
    let listed = |session: &Session| Some(ListedGoal { tenant: session.tenant().clone(), goal: session.last_goal()? });
    let next_cursor = next.map(|Place { created_at, key }| format!("{created_at}-{key}"));
    Ok(Json(GoalPage { goals: sessions.iter().filter_map(listed).collect(), next_cursor }))
}

fn read_cursor(cursor: &str) -> Option<Place> {
    let (created_at, key) = cursor.split_once('-')?;
    Some(Place { created_at: created_at.parse().ok()?, key: SessionKey(key.parse().ok()?) })
}

pub async fn counts(mut call: Call) -> Result<Json<GoalCounts>> {
    call.check_tenant().await?;
    let tenant = call.tenant_or_all()?;
    Ok(Json(GoalCounts { counts: call.caller.scan(call.gateway.store.goal_counts(tenant.as_ref())).await? }))
}

#[derive(Deserialize, JsonSchema)]
pub struct UsageQuery {
    /// The first day, in UTC.
    #[schemars(extend("format" = "date"))]
    from: Option<String>,
    /// The last day, which is included.
    #[schemars(extend("format" = "date"))]
    to: Option<String>,
    /// For the admin: the totals of deleted tenants that had this tenant's id, in place of its own.
    #[serde(default)]
    predecessors: bool,
}

pub async fn usage(mut call: Call) -> Result<Json<UsageReport>> {
    let (UsageQuery { from, to, predecessors }, tenant) = (call.query()?, call.tenant_or_all()?);
    if predecessors && !matches!(call.caller, Caller::Admin) {
        return Err(Caller::forbidden("only the admin may read a predecessor's usage"));
    }
    let (from, to) = (read_day("from", from)?, read_day("to", to)?);
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Problem::invalid("from is later than to"));
    }
    let usage = call.gateway.store.usage(&UsageFilter { tenant: tenant.as_ref(), predecessors, from, to }).await?;
    if let Some(tenant) = tenant.filter(|_| usage.is_empty())
        && !call.gateway.store.has_usage(&tenant).await?
    {
        call.check_tenant().await?;
    }
    let total = usage.iter().fold(Spent::default(), |total, row| Spent {
        rounds: total.rounds.saturating_add(row.spent.rounds),
        input: total.input.saturating_add(row.spent.input),
        output: total.output.saturating_add(row.spent.output),
        cost_usd: total.cost_usd + row.spent.cost_usd,
    });
    Ok(Json(UsageReport { usage, total }))
}

/// A UTC instant is taken too, and stands for its day.
fn read_day(name: &str, day: Option<String>) -> Result<Option<SystemTime>> {
    let read =
        |day: String| humantime::parse_rfc3339(&day).or_else(|_| humantime::parse_rfc3339(&(day + "T00:00:00Z")));
    day.map(read).transpose().map_err(|_| Problem::invalid(format!("{name} must be a day since 1970, like 2027-01-31")))
}

pub async fn resume_all(mut call: Call) -> Result<Json<Resumed>> {
    let ResumeAll { code } = call.json().await?;
    let (tenant, key, ceilings) = (call.tenant()?, call.idempotency_key()?, call.caller.ceilings());
    let (gateway, caller) = call.end();
    if let Some(key) = key
        && let Some(first) = gateway.store.kept_reply(key).await?
    {
        return Ok(Json(first));
    }
    let filter = GoalFilter { tenant: Some(&tenant), phases: Phase::OPEN, code: Some(code), text: None };
    let (mut outcome, mut after) = (Resumed::default(), None);
    loop {
        gateway.access.recheck(&caller).await?;
        let (sessions, next) = caller.scan(gateway.store.goals(&filter, after, RESUMES_PER_PAGE)).await?;
        let resumes = futures::stream::iter(sessions).map(|session| resume(&gateway, session, ceilings.clone(), key));
        let mut resumes = resumes.buffer_unordered(RESUMES_AT_ONCE);
        while let Some(refusal) = resumes.next().await {
            count(&mut outcome, refusal?);
        }
        match (next, key) {
            (Some(_), _) => after = next,
            (None, Some(key)) => return Ok(Json(gateway.store.keep_reply(&tenant, key, outcome).await?)),
            (None, None) => return Ok(Json(outcome)),
        }
    }
}

async fn resume(
    gateway: &Gateway,
    session: Session,
    ceilings: Box<Ceilings>,
    request: Option<Hash>,
) -> Result<Option<Refusal>> {
    // With the revision, a goal that a person has paused since it was listed stays paused.
    let act = Box::new(Act::Resume(Resume { limits: None, revision: session.goal().map(|goal| goal.revision) }));
    let envelope = Envelope::new(session.tenant().clone(), session.id().clone(), Input::Act { act, ceilings });
    match gateway.command(envelope, request).await {
        Ok(_) => Ok(None),
        Err(problem) if problem.status == 503 => Err(problem),
        Err(problem) => Ok(Some(Refusal { session: session.id().clone(), detail: problem.detail })),
    }
}

fn count(outcome: &mut Resumed, refusal: Option<Refusal>) {
    outcome.resumed += u64::from(refusal.is_none());
    outcome.refused += u64::from(refusal.is_some());
    outcome.refusals.extend(refusal.filter(|_| outcome.refused as usize <= MAX_REFUSALS_SHOWN));
}

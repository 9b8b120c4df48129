//! A session's loops, and the list of a tenant's.

use goalpost_schemas::internal::{Input, LoopAct, Reply};
use goalpost_schemas::{ListedLoop, Loop, LoopPage, Loops, Problem, ResumeLoop, SessionKey};

use super::goal::stored_session;
use super::paging::{self, PageQuery, bad_cursor};
use super::unexpected_reply;
use crate::api::{Call, Json, Result};

/// Whole sessions are read, so a page is kept shorter than those of other lists.
const MAX_LOOPS_PER_PAGE: usize = 200;

pub async fn of_session(mut call: Call) -> Result<Json<Loops>> {
    Ok(Json(Loops { loops: stored_loops(&mut call).await? }))
}

pub async fn get(mut call: Call) -> Result<Json<Loop>> {
    let (name, loops) = (name(&call), stored_loops(&mut call).await?);
    loops.into_iter().find(|found| found.name == name).map(Json).ok_or_else(|| Problem::no_loop(&name))
}

pub async fn set(mut call: Call) -> Result<Json<Loop>> {
    act(LoopAct::Set(call.json().await?), call).await
}

pub async fn pause(call: Call) -> Result<Json<Loop>> {
    act(LoopAct::Pause { name: name(&call) }, call).await
}

pub async fn resume(mut call: Call) -> Result<Json<Loop>> {
    let ResumeLoop { limits } = call.json().await?;
    act(LoopAct::Resume { name: name(&call), limits }, call).await
}

pub async fn now(call: Call) -> Result<Json<Loop>> {
    act(LoopAct::Now { name: name(&call) }, call).await
}

pub async fn stop(call: Call) -> Result<Json<Loop>> {
    act(LoopAct::Stop { name: name(&call) }, call).await
}

fn name(call: &Call) -> String {
    call.param("name").to_owned()
}

async fn stored_loops(call: &mut Call) -> Result<Vec<Loop>> {
    Ok(stored_session(call).await?.map(|session| session.loops()).unwrap_or_default())
}

async fn act(act: LoopAct, mut call: Call) -> Result<Json<Loop>> {
    let ceilings = call.caller.ceilings();
    match call.submit(Input::Loop { act: Box::new(act), ceilings }).await? {
        Reply::Loop(changed) => Ok(Json(*changed)),
        _ => Err(unexpected_reply()),
    }
}

pub async fn list(mut call: Call) -> Result<Json<LoopPage<ListedLoop>>> {
    call.check_tenant().await?;
    let (page, tenant) = (call.query::<PageQuery>()?, call.tenant_or_all()?);
    let after = page.cursor.as_deref().map(|cursor| read_cursor(cursor).ok_or_else(bad_cursor)).transpose()?;
    let limit = page.limit()?.min(MAX_LOOPS_PER_PAGE);
    // The cursor's session may have no loop left to show, and one more tells whether the list goes on.
    let from = after.as_ref().map(|(key, _)| *key);
    let mut loops = Vec::new();
    for session in call.gateway.store.sessions_with_loops(tenant.as_ref(), from, limit + 2).await? {
        let open = session.loops().into_iter().filter(|open| open.phase.is_open());
        loops.extend(open.map(|open| ListedLoop { tenant: session.tenant().clone(), open }));
    }
    loops.retain(|listed| Some(place(listed)) > after);
    loops.sort_by_cached_key(place);
    let next_cursor = paging::cut(&mut loops, limit, |last| format!("{}-{}", place(last).0, last.open.name));
    Ok(Json(LoopPage { loops, next_cursor }))
}

fn place(listed: &ListedLoop) -> (SessionKey, String) {
    (SessionKey::of(&listed.tenant, &listed.open.session), listed.open.name.clone())
}

fn read_cursor(cursor: &str) -> Option<(SessionKey, String)> {
    let (key, name) = cursor.split_once('-')?;
    Some((SessionKey(key.parse().ok()?), name.to_owned()))
}

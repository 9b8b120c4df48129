//! A session's goal, and the agent's tools.

use std::sync::LazyLock;

use goalpost_core::Session;
use goalpost_schemas::internal::{Act, Input, Reply};
use goalpost_schemas::{AtRevision, Goal, GoalSettings, Problem, ToolAnswer, ToolUse, Tools, json};
use serde_json::{Map, Value};

use super::unexpected_reply;
use crate::Gateway;
use crate::api::{Call, Json, MAX_SETTINGS_BYTES, Markdown, Result, Text, parse_strictly};

pub async fn stored_session(call: &mut Call) -> Result<Option<Session>> {
    let key = call.session_key()?;
    let session = call.gateway.store.session(key).await?;
    if session.is_none() {
        call.check_tenant().await?;
    }
    Ok(session)
}

pub async fn get(mut call: Call) -> Result<Json<Goal>> {
    let session = stored_session(&mut call).await?.ok_or_else(Problem::no_goal)?;
    crate::queue::explained_goal(&call.gateway, &session).await.map(Json).ok_or_else(Problem::no_goal)
}

pub async fn report(mut call: Call) -> Result<Markdown> {
    stored_session(&mut call).await?.and_then(|session| session.report()).map(Text).ok_or_else(Problem::no_goal)
}

pub async fn set(mut call: Call) -> Result<Json<Goal>> {
    let settings = call.json().await?;
    act(Act::Set(with_valid_globs(settings, &call.gateway).await?), call).await
}

pub async fn edit(mut call: Call) -> Result<Json<Goal>> {
    let settings = parse_edit(call.body(MAX_SETTINGS_BYTES).await?.json()?)?;
    act(Act::Edit(with_valid_globs(settings, &call.gateway).await?), call).await
}

pub async fn clear(mut call: Call) -> Result<Json<Goal>> {
    // Some clients and proxies send no body with DELETE.
    let (body, query): (AtRevision, AtRevision) = (call.json().await?, call.query()?);
    act(Act::Clear(AtRevision { revision: body.revision.or(query.revision) }), call).await
}

pub async fn pause(mut call: Call) -> Result<Json<Goal>> {
    act(Act::Pause(call.json().await?), call).await
}

pub async fn resume(mut call: Call) -> Result<Json<Goal>> {
    act(Act::Resume(call.json().await?), call).await
}

pub async fn done(mut call: Call) -> Result<Json<Goal>> {
    act(Act::Done(call.json().await?), call).await
}

pub async fn block(mut call: Call) -> Result<Json<Goal>> {
    act(Act::Block(call.json().await?), call).await
}

pub async fn accept(mut call: Call) -> Result<Json<Goal>> {
    let AtRevision { revision } = call.json().await?;
    act(Act::Accept { finding: call.param("finding").to_owned(), revision }, call).await
}

/// A null that cannot remove its field would read as "leave it alone", which is not what its writer meant.
fn parse_edit(body: &[u8]) -> Result<GoalSettings> {
    const MAY_BE_NULL: [&str; 3] = ["name", "context", "revision"];
    let (settings, fields): (_, Map<String, Value>) = (parse_strictly(body)?, json::parse(body)?);
    match fields.iter().find(|(field, value)| value.is_null() && !MAY_BE_NULL.contains(&field.as_str())) {
        Some((field, _)) => Err(Problem::invalid(format!(
            "{field} cannot be null; leave a field out to keep it, and empty a list with []"
        ))),
        None => Ok(settings),
    }
}

async fn with_valid_globs(settings: GoalSettings, gateway: &Gateway) -> Result<GoalSettings> {
    if let Some(globs) = settings.protect.clone() {
        let checked = gateway.compute(move || goalpost_evidence::check_globs(&globs)).await?;
        checked.map_err(|cause| Problem::invalid(format!("protect: {cause}")))?;
    }
    Ok(settings)
}

async fn act(act: Act, mut call: Call) -> Result<Json<Goal>> {
    let ceilings = call.caller.ceilings();
    match call.submit(Input::Act { act: Box::new(act), ceilings }).await? {
        Reply::Goal(goal) => Ok(Json(*goal)),
        // The goal was too large for a message.
        Reply::Done => stored_session(&mut call)
            .await?
            .and_then(|session| session.last_goal())
            .map(Json)
            .ok_or_else(Problem::no_goal),
        _ => Err(unexpected_reply()),
    }
}

pub async fn purge(mut call: Call) -> Result<()> {
    call.submit(Input::Purge { idle_since: None }).await.map(drop)
}

pub async fn tools(mut call: Call) -> Result<Json<Tools>> {
    static ALL: LazyLock<Tools> = LazyLock::new(Tools::all);
    let offered = stored_session(&mut call).await?.is_some_and(|session| session.has_open_goal());
    Ok(Json(if offered { ALL.clone() } else { Tools::default() }))
}

pub async fn use_tool(mut call: Call) -> Result<Json<ToolAnswer>> {
    let body = call.body(MAX_SETTINGS_BYTES).await?;
    let tool = ToolUse::parse(call.param("tool"), body.json()?)?;
    match call.submit(Input::Tool(tool)).await? {
        Reply::Tool(answer) => Ok(Json(answer)),
        _ => Err(unexpected_reply()),
    }
}

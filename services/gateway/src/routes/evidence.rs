//! The evidence behind the current goal's verdicts.

use goalpost_core::Session;
use goalpost_schemas::internal::TurnEvidence;
use goalpost_schemas::{CheckResult, Problem, ToolCall};

use super::goal::stored_session;
use crate::api::{Call, Json, Result, Text};

/// Far more than a verifier is shown, so a call that was cited is found long afterwards.
const SEARCHED_CALL_BYTES: usize = 8 << 20;

pub async fn diff(call: Call) -> Result<Text> {
    Ok(Text(last_turn(call).await?.diff))
}

pub async fn checks(call: Call) -> Result<Json<Vec<CheckResult>>> {
    Ok(Json(last_turn(call).await?.checks))
}

pub async fn tool_call(mut call: Call) -> Result<Json<ToolCall>> {
    let missing = || no_evidence("no recent call of this goal has that id");
    let (key, calls) = (call.session_key()?, with_goal(&mut call).await?.calls().ok_or_else(missing)?);
    let calls = call.gateway.store.call_evidence(key, calls, SEARCHED_CALL_BYTES).await?;
    calls.into_iter().map(|(_, made)| made).rfind(|made| made.call == call.param("call")).map(Json).ok_or_else(missing)
}

async fn last_turn(mut call: Call) -> Result<TurnEvidence> {
    let turn = with_goal(&mut call).await?.last_turn();
    let (key, turn) = (call.session_key()?, turn.ok_or_else(|| no_evidence("no turn of this goal has ended yet"))?);
    call.gateway.store.turn_evidence(key, turn).await?.ok_or_else(|| no_evidence("the evidence has expired"))
}

async fn with_goal(call: &mut Call) -> Result<Session> {
    stored_session(call).await?.filter(|session| session.goal().is_some()).ok_or_else(Problem::no_goal)
}

fn no_evidence(detail: &str) -> Problem {
    Problem::new(404, "no_evidence", detail)
}

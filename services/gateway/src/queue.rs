//! Questions to the verifier queue.

use std::time::Duration;

use goalpost_bus::async_nats::Request;
use goalpost_bus::subjects;
use goalpost_core::Session;
use goalpost_schemas::{Goal, Millis, QueueStatus, WaitingOn, json, now};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Gateway;

const TIMEOUT: Duration = Duration::from_secs(3);
/// A shorter wait needs no reason, so that polling a goal costs the queue nothing.
const NOTABLE_WAIT: Millis = 2000;

/// `None` if no verifier answers.
pub async fn status(gateway: &Gateway) -> Option<QueueStatus> {
    ask(gateway, subjects::QUEUE_STATUS, &()).await
}

/// The session's goal, with the reason for a long wait on the verifier.
pub async fn explained_goal(gateway: &Gateway, session: &Session) -> Option<Goal> {
    let mut goal = session.goal()?;
    let is_notable = goal.waiting_since.is_some_and(|since| since.0 + NOTABLE_WAIT < now());
    if goal.waiting_on == Some(WaitingOn::Verifier) && is_notable {
        let answer = ask(gateway, subjects::JOB_STATUS, &(session.tenant(), session.id())).await;
        goal.waiting_because = answer.unwrap_or_else(|| Some("no verifier process answers".to_owned()));
    }
    Some(goal)
}

async fn ask<T: DeserializeOwned>(gateway: &Gateway, subject: &'static str, question: &impl Serialize) -> Option<T> {
    if !gateway.bus.is_connected() {
        return None;
    }
    let request = Request::new().payload(json::bytes(question).into()).timeout(Some(TIMEOUT));
    serde_json::from_slice(&gateway.bus.client().send_request(subject, request).await.ok()?.payload).ok()
}

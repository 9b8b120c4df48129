//! The verifier queue between real services. Only the provider is scripted.

mod processes;
mod retries;
mod tenants;

use std::time::Duration;

use goalpost_client::Session;
use goalpost_schemas::{CommandKind, Event, Goal, GoalSettings, Phase, ReasonCode, TenantSettings};
use goalpost_testkit::{Stack, Tenant, eventually};
use serde_json::json;

use crate::provider::{ScriptedProvider, fine};

/// Sets a goal named as its session, and ends its first round with a diff of this many lines.
async fn work(tenant: &Tenant, name: &str, lines: usize) -> Session {
    let session = tenant.owner.session(name.parse().unwrap());
    let objective = Some(format!("finish {name}."));
    session.set_goal(&GoalSettings { objective, ..GoalSettings::default() }).await.unwrap();
    let commands = session.commands(0, Duration::ZERO).await.unwrap();
    let round = commands.iter().find(|command| matches!(command.kind, CommandKind::Round { .. })).unwrap();
    let added = "+total = add(total, 1)\n".repeat(lines);
    let diff = format!("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,{lines} @@\n{added}");
    let events: Vec<Event> = serde_json::from_value(json!([
        {"id": "start", "type": "session.execution.started", "command": round.seq},
        {"id": "end", "type": "session.execution.succeeded", "diff": diff},
    ]))
    .unwrap();
    session.send_events(&events, 0, Duration::ZERO).await.unwrap();
    session
}

async fn waits_because(session: &Session, words: &str) {
    eventually(words, async || session.goal().await.unwrap()?.waiting_because.filter(|why| why.contains(words))).await;
}

async fn stopped(session: &Session) -> Goal {
    eventually("the goal to stop", async || session.goal().await.unwrap().filter(|goal| !goal.armed)).await
}

async fn completed(session: &Session) -> Goal {
    let goal = stopped(session).await;
    assert_eq!((goal.phase, goal.rounds), (Phase::Completed, 1), "{:?}", goal.reason);
    goal
}

/// The message of a goal that its verifier disarmed.
async fn failure(session: &Session) -> String {
    let reason = stopped(session).await.reason.unwrap();
    assert_eq!(reason.code, ReasonCode::VerifierFailed);
    reason.message
}

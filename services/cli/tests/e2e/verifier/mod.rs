//! The verifier queue between real services. Only the provider is scripted.

mod processes;
mod retries;
mod tenants;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use goalpost_client::Session;
use goalpost_schemas::{CommandKind, Event, Goal, GoalSettings, Phase, ReasonCode, TenantSettings};
use goalpost_testkit::{Stack, Tenant, eventually};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

const MET: &str = r#"{"items":[{"id":"objective","reason":"scripted","evidence":["diff"],"met":true}]}"#;

#[derive(Clone)]
struct Call {
    prompt: String,
    authorization: Option<String>,
}

struct ScriptedProvider {
    url: String,
    calls: watch::Sender<Vec<Call>>,
    /// Each answer takes a permit, until it is closed.
    answers: Arc<Semaphore>,
}

impl ScriptedProvider {
    /// Finds every goal met. `script` is given a call's number, and returns a status and a count of prompt tokens.
    async fn holding(script: impl Fn(usize) -> (u16, u64) + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let provider = Self { url, calls: watch::Sender::default(), answers: Arc::new(Semaphore::new(0)) };
        let (calls, answers, script) = (provider.calls.clone(), provider.answers.clone(), Arc::new(script));
        let router = Router::new().fallback(move |headers: HeaderMap, prompt: String| async move {
            let authorization = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
            let mut number = 0;
            calls.send_modify(|calls| {
                number = calls.len();
                calls.push(Call { prompt, authorization });
            });
            if let Ok(permit) = answers.acquire().await {
                permit.forget();
            }
            let (status, prompt_tokens) = script(number);
            let choice = json!({"finish_reason": "stop", "message": {"content": MET}});
            let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 10});
            (StatusCode::from_u16(status).unwrap(), Json(json!({"choices": [choice], "usage": usage})))
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        provider
    }

    async fn answering(script: impl Fn(usize) -> (u16, u64) + Send + Sync + 'static) -> Self {
        let provider = Self::holding(script).await;
        provider.answers.close();
        provider
    }

    fn calls(&self) -> Vec<Call> {
        self.calls.borrow().clone()
    }

    async fn until_calls(&self, count: usize) {
        eventually("a call to the provider", async || (self.calls.borrow().len() >= count).then_some(())).await;
    }

    /// Tenant settings that name this provider, with `more` added to its own.
    fn settings(&self, mut more: Value) -> TenantSettings {
        more["url"] = self.url.as_str().into();
        more["model"] = "scripted".into();
        serde_json::from_value(json!({"verifier": more})).unwrap()
    }
}

fn fine(_call: usize) -> (u16, u64) {
    (200, 100)
}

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

//! The goal loop through every real service. Only the verifier's model is scripted.

mod durability;
mod input;
mod known_faults;
mod storage;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use goalpost_client::{Result, Session};
use goalpost_schemas::{Command, CommandKind, Event, Goal, ReasonCode};
use goalpost_testkit::{Stack, Tenant, eventually};
use serde_json::{Value, from_value, json};

use crate::provider::{ScriptedProvider, fine};

const UNMET: &str = r#"{"items":[{"id":"objective","reason":"week 53 is not handled","evidence":[],"met":false}]}"#;

fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn event(kind: &str, mut fields: Value) -> Event {
    (fields["id"], fields["type"]) = (format!("e{}", serial()).into(), format!("session.{kind}").into());
    from_value(fields).unwrap()
}

/// The end of a turn that changed a file in a new way.
fn success() -> Event {
    let diff =
        format!("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-step = 0\n+step = 1{}\n", serial());
    event("execution.succeeded", json!({"diff": diff}))
}

/// A tenant whose verifier gives this answer.
async fn tenant_on(url: &str, answer: &'static str) -> (Tenant, ScriptedProvider) {
    let provider = ScriptedProvider::answering(fine).await;
    provider.says.send_replace(answer);
    (Tenant::create(url, provider.settings(json!({}))).await, provider)
}

async fn tenant(answer: &'static str) -> (Tenant, ScriptedProvider) {
    tenant_on(Stack::shared().await.url(), answer).await
}

/// Plays a session's owner and its host.
struct Player(Session);

impl Player {
    async fn with_goal(tenant: &Tenant, name: &str, settings: Value) -> Self {
        let player = Self(tenant.owner.session(name.parse().unwrap()));
        player.set(settings).await.unwrap();
        player
    }

    async fn set(&self, mut settings: Value) -> Result<Goal> {
        settings.as_object_mut().unwrap().entry("objective").or_insert("finish the parser".into());
        self.0.set_goal(&from_value(settings).unwrap()).await
    }

    async fn send(&self, events: &[Event]) -> Result<Vec<Command>> {
        self.0.send_events(events, 0, Duration::ZERO).await
    }

    async fn goal(&self) -> Goal {
        self.0.goal().await.unwrap().unwrap()
    }

    /// The `seq` and number of the round on offer.
    async fn offer(&self) -> Option<(u64, u64)> {
        let commands = self.0.commands(0, Duration::ZERO).await.unwrap();
        commands.into_iter().find_map(|command| match command.kind {
            CommandKind::Round { round, .. } => Some((command.seq, round)),
            _ => None,
        })
    }

    /// The next round, or `None` once the goal has stopped.
    async fn next(&self) -> Option<(u64, u64)> {
        let probe = async || match self.offer().await {
            None => (!self.goal().await.armed).then_some(None),
            offer => Some(offer),
        };
        eventually("a round or the goal's end", probe).await
    }

    /// Carries out the next round, and returns its number.
    async fn work(&self) -> Option<u64> {
        let (seq, round) = self.next().await?;
        self.send(&[event("execution.started", json!({"command": seq})), success()]).await.unwrap();
        Some(round)
    }

    async fn end(&self) -> (ReasonCode, u64) {
        assert_eq!(self.next().await, None, "the goal goes on");
        let goal = self.goal().await;
        (goal.reason.unwrap().code, goal.rounds)
    }
}

//! Providers against scripted servers on loopback. One ignored test takes a real server.

mod anthropic;
mod openai;
mod real;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use goalpost_schemas::Owner;
use goalpost_schemas::internal::{Brief, BriefItem, Outcome, TurnEvidence};
use goalpost_verifier::{Connections, Judgement, Provider};
use parking_lot::Mutex;
use serde_json::{Value, json};

const KEY: &str = "sk-scripted-0123456789";
const MET: &str = r#"{"items":[{"id":"objective","reason":"done","evidence":["diff"],"met":true}],"blocked":null}"#;

#[derive(Clone)]
struct Heard {
    uri: Uri,
    headers: HeaderMap,
    body: Value,
}

struct ScriptedServer {
    url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

impl ScriptedServer {
    /// `answer` is given the request's body and its number, from 0.
    async fn start(answer: impl Fn(&Value, usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let router = Router::new().fallback(move |uri, headers, Json(body): Json<Value>| async move {
            let mut log = log.lock();
            let response = answer(&body, log.len());
            log.push(Heard { uri, headers, body });
            response
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, heard }
    }

    async fn always(status: u16, body: Value) -> Self {
        Self::start(move |_, _| reply(status, body.clone())).await
    }

    fn heard(&self) -> Vec<Heard> {
        self.heard.lock().clone()
    }

    fn provider(&self, api: &str, path: &str) -> Provider {
        provider(&format!("{}{path}", self.url), api, Duration::from_secs(120))
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn provider(url: &str, api: &str, timeout: Duration) -> Provider {
    let settings =
        json!({"url": url, "model": "m", "api": api, "input_usd_per_mtok": 2.0, "output_usd_per_mtok": 10.0});
    let settings = serde_json::from_value(settings).unwrap();
    Provider::new(&settings, Some(KEY.parse().unwrap()), &Connections::new(timeout)).unwrap()
}

/// Judges a diff that adds this many lines.
async fn judge(provider: &Provider, lines: usize) -> Judgement {
    let added: String = (0..lines).map(|n| format!("+total_{n} = add(\"a\", {n})\n")).collect();
    let diff = format!("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,{lines} @@\n{added}");
    let item = BriefItem { id: "objective".into(), owner: Owner::User, text: "define total_0".into(), path: None };
    let brief = Brief { items: vec![item], diff_bytes: diff.len() as u64, ..Brief::default() };
    provider.judge(&brief, &TurnEvidence { diff, checks: vec![] }, &[]).await
}

fn is_met(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Decoded { items, .. } if items.len() == 1 && items[0].met)
}

fn failure(judgement: Judgement) -> String {
    match judgement.outcome {
        Outcome::Failed { why } => why,
        other => panic!("{other:?} is no failure"),
    }
}

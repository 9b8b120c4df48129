//! A scripted verifier model.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use goalpost_schemas::TenantSettings;
use goalpost_testkit::eventually;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

pub const MET: &str = r#"{"items":[{"id":"objective","reason":"scripted","evidence":["diff"],"met":true}]}"#;

#[derive(Clone)]
pub struct Call {
    pub prompt: String,
    pub authorization: Option<String>,
}

pub struct ScriptedProvider {
    pub url: String,
    calls: watch::Sender<Vec<Call>>,
    /// Each answer takes a permit, until it is closed.
    pub answers: Arc<Semaphore>,
    /// The text of every answer.
    pub says: watch::Sender<&'static str>,
}

impl ScriptedProvider {
    /// Finds every goal met until told otherwise. `script` is given a call's number, and returns a status and a count of prompt tokens.
    pub async fn holding(script: impl Fn(usize) -> (u16, u64) + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let provider = Self {
            url,
            calls: watch::Sender::default(),
            answers: Arc::new(Semaphore::new(0)),
            says: watch::Sender::new(MET),
        };
        let (calls, answers, script) = (provider.calls.clone(), provider.answers.clone(), Arc::new(script));
        let says = provider.says.clone();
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
            let choice = json!({"finish_reason": "stop", "message": {"content": *says.borrow()}});
            let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 10});
            (StatusCode::from_u16(status).unwrap(), Json(json!({"choices": [choice], "usage": usage})))
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        provider
    }

    pub async fn answering(script: impl Fn(usize) -> (u16, u64) + Send + Sync + 'static) -> Self {
        let provider = Self::holding(script).await;
        provider.answers.close();
        provider
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.borrow().clone()
    }

    pub async fn until_calls(&self, count: usize) {
        eventually("a call to the provider", async || (self.calls.borrow().len() >= count).then_some(())).await;
    }

    /// Tenant settings that name this provider, with `more` added to its own.
    pub fn settings(&self, mut more: Value) -> TenantSettings {
        more["url"] = self.url.as_str().into();
        more["model"] = "scripted".into();
        serde_json::from_value(json!({"verifier": more})).unwrap()
    }
}

pub fn fine(_call: usize) -> (u16, u64) {
    (200, 100)
}

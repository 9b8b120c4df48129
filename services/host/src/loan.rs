//! Lends an agent's model to the local stack's verifier, as an OpenAI-compatible endpoint on loopback.
//!
//! The verifier makes the call and reads the answer, so a verdict never travels under a host's token.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::post;
use axum::{Json, Router};
use goalpost_schemas::{Hash, SessionKey, VerifierSettings};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::workspace::{create_private, replace_file};
use crate::{Model, Refusal};

/// Ends when it is dropped.
pub struct Loan {
    files: [PathBuf; 2],
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

struct Endpoint {
    model: Arc<dyn Model>,
    /// Comparing hashes tells a guesser nothing.
    authorization: Hash,
}

#[derive(Deserialize)]
struct Request {
    messages: (Message, Message),
}

#[derive(Deserialize)]
struct Message {
    content: String,
}

impl Loan {
    /// Makes `model` the verifier of one session. `folder` is where the stack looks for those.
    pub async fn start(model: Arc<dyn Model>, folder: &Path, session: SessionKey) -> Result<Self> {
        let key = uuid::Uuid::new_v4().simple().to_string();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let folder = create_private(folder)?;
        let [settings_file, key_file] = ["json", "key"].map(|kind| folder.join(format!("{session}.{kind}")));
        let settings = VerifierSettings {
            url: format!("http://{}/v1", listener.local_addr()?),
            model: "the agent's model".into(),
            key_ref: Some(format!("file:{}", key_file.display())),
            ..VerifierSettings::default()
        };
        replace_file(&key_file, key.as_bytes())?;
        replace_file(&settings_file, &serde_json::to_vec(&settings)?)?;

        let endpoint = Endpoint { model, authorization: Hash::of([format!("Bearer {key}")]) };
        let router = Router::new().route("/v1/chat/completions", post(complete)).with_state(Arc::new(endpoint));
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { files: [settings_file, key_file], _server: AbortOnDropHandle::new(server) })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for file in &self.files {
            std::fs::remove_file(file).ok();
        }
    }
}

async fn complete(
    State(endpoint): State<Arc<Endpoint>>,
    headers: HeaderMap,
    Json(Request { messages: (system, user) }): Json<Request>,
) -> (StatusCode, Json<Value>) {
    let refuse = |status, message: String| (status, Json(json!({"error": {"message": message}})));
    if Hash::of(headers.get(header::AUTHORIZATION)) != endpoint.authorization {
        return refuse(StatusCode::UNAUTHORIZED, "the key is wrong".into());
    }
    match endpoint.model.ask(&system.content, &user.content).await {
        Ok(answer) => {
            let finish_reason = if answer.finished { "stop" } else { "length" };
            let choice = json!({"finish_reason": finish_reason, "message": {"content": answer.text}});
            let usage = json!({"prompt_tokens": answer.usage.input, "completion_tokens": answer.usage.output});
            (StatusCode::OK, Json(json!({"choices": [choice], "usage": usage})))
        }
        Err(error) if error.is::<Refusal>() => refuse(StatusCode::BAD_REQUEST, format!("{error:#}")),
        Err(error) => refuse(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")),
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use goalpost_schemas::{Usage, secret};

    use super::*;
    use crate::Answer;

    struct Echo;

    #[async_trait]
    impl Model for Echo {
        async fn ask(&self, system: &str, user: &str) -> Result<Answer> {
            Ok(Answer { text: format!("{system}|{user}"), finished: true, usage: Usage::default() })
        }
    }

    #[tokio::test]
    async fn only_the_holder_of_the_key_is_answered_and_only_while_the_loan_lasts() {
        let folder = tempfile::tempdir().unwrap();
        let session = SessionKey(Hash::default());
        let loan = Loan::start(Arc::new(Echo), folder.path(), session).await.unwrap();
        let settings = std::fs::read(folder.path().join(format!("{session}.json"))).unwrap();
        let settings: VerifierSettings = serde_json::from_slice(&settings).unwrap();
        let http = goalpost_testkit::http();
        let ask = |key: &str| {
            let body = json!({"messages": [{"content": "rules"}, {"content": "evidence"}]});
            http.post(format!("{}/chat/completions", settings.url)).bearer_auth(key).json(&body).send()
        };

        assert_eq!(ask("guess").await.unwrap().status(), 401);
        let key = secret::read(settings.key_ref.as_ref().unwrap()).unwrap();
        let answer: Value = ask(&key).await.unwrap().json().await.unwrap();
        assert_eq!(answer["choices"][0]["message"]["content"], "rules|evidence");

        drop(loan);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

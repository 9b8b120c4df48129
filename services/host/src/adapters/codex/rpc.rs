//! Codex's app server: JSON-RPC on lines, without the `jsonrpc` field that libraries insist on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::Signal;
use crate::adapters::piped::{Attendant, Messages, Program, Requests};

/// Past this many unread messages, Codex is held back.
const MAX_UNREAD: usize = 1024;
const ANSWER_PATIENCE: Duration = Duration::from_secs(120);
/// Text as it is typed, which is most of the traffic and none of the evidence.
const UNWANTED: &[&str] = &[
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
];

/// A notification, or with an `id` a request, from Codex.
pub struct Message {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

/// `None` once Codex is gone.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Result<Value>>>>>>;

pub struct AppServer {
    requests: tokio::sync::Mutex<Requests>,
    waiting: Waiting,
    next_id: AtomicU64,
    pub attendant: Attendant,
}

impl AppServer {
    /// `signals` hears when Codex is gone.
    pub async fn start(
        program: &Path,
        directory: &Path,
        signals: Option<mpsc::Sender<Signal>>,
    ) -> Result<(Self, mpsc::Receiver<Message>)> {
        let (program, requests, messages) = Program::start(program, &["app-server"], directory)?;
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (inbox, unread) = mpsc::channel(MAX_UNREAD);
        let attendant = Attendant::spawn(program, Reader { waiting: waiting.clone(), inbox }.read(messages), signals);
        let server = Self { requests: requests.into(), waiting, next_id: AtomicU64::new(1), attendant };
        let hello = json!({
            "clientInfo": {"name": "goalpost", "version": env!("CARGO_PKG_VERSION")},
            // Tools that the client supplies are part of the experimental API.
            "capabilities": {"experimentalApi": true, "optOutNotificationMethods": UNWANTED},
        });
        server.attendant.greet(server.ask("initialize", hello)).await?;
        server.send(json!({"method": "initialized"})).await?;
        Ok((server, unread))
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let answer = tokio::time::timeout(ANSWER_PATIENCE, self.ask(method, params)).await.ok().flatten();
        answer.with_context(|| format!("codex did not answer {method}"))?
    }

    /// `None` refuses a request that goalpost does not know.
    pub async fn answer(&self, id: Value, result: Option<Value>) {
        let message = match result {
            Some(result) => json!({"id": id, "result": result}),
            None => json!({"id": id, "error": {"code": -32601, "message": "goalpost does not handle this request"}}),
        };
        // A Codex that is gone has its own signal.
        self.send(message).await.ok();
    }

    /// `None` when Codex is gone.
    async fn ask(&self, method: &str, params: Value) -> Option<Result<Value>> {
        let (id, (answered, answer)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting.lock().as_mut()?.insert(id, answered);
        self.send(json!({"id": id, "method": method, "params": params})).await.ok()?;
        Some(answer.await.ok()?.with_context(|| format!("codex refused {method}")))
    }

    async fn send(&self, message: Value) -> Result<()> {
        self.requests.lock().await.send(message.to_string()).await.context("cannot write to codex")
    }
}

struct Reader {
    waiting: Waiting,
    inbox: mpsc::Sender<Message>,
}

impl Reader {
    async fn read(self, mut messages: Messages) -> Result<()> {
        while let Some(line) = messages.next().await {
            // A wrapper script may print lines of its own.
            let Ok(Value::Object(mut fields)) = serde_json::from_str(&line?) else { continue };
            let id = fields.remove("id");
            if let Some(Value::String(method)) = fields.remove("method") {
                self.inbox.send(Message { id, method, params: fields.remove("params").unwrap_or_default() }).await.ok();
            } else if let Some(caller) = id.and_then(|id| self.waiting.lock().as_mut()?.remove(&id.as_u64()?)) {
                let answer = match fields.remove("error") {
                    Some(error) => Err(anyhow!("{}", error["message"].as_str().unwrap_or_default())),
                    None => Ok(fields.remove("result").unwrap_or_default()),
                };
                caller.send(answer).ok();
            }
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        *self.waiting.lock() = None;
    }
}

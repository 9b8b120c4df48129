//! Asks Codex's model something in a Codex of its own, which is started in an empty folder and keeps no history.

use std::path::PathBuf;

use anyhow::{Result, bail};
use async_trait::async_trait;
use goalpost_schemas::Usage;
use serde_json::{Map, Value, json};

use super::items::{self, text};
use super::rpc::{AppServer, Message};
use super::turn_start;
use crate::{Answer, Model, Outcome, Refusal};

/// Each gives the model a tool, or text from elsewhere.
const FEATURES_OFF: &[&str] = &[
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    "memories",
    "multi_agent",
    "plugins",
    "shell_tool",
    "sleep_tool",
    "tool_suggest",
    "view_image",
];

pub(super) struct OwnModel {
    pub program: PathBuf,
    pub name: String,
}

#[async_trait]
impl Model for OwnModel {
    async fn ask(&self, system: &str, user: &str) -> Result<Answer> {
        let empty = tempfile::tempdir()?;
        let (server, mut messages) = AppServer::start(&self.program, empty.path(), None).await?;
        let settings = server.call("config/read", json!({})).await?;
        let thread = json!({
            "model": self.name, "ephemeral": true, "baseInstructions": system, "developerInstructions": "",
            "sandbox": "read-only", "approvalPolicy": "never", "config": bare(&settings["config"]),
        });
        let thread = server.call("thread/start", thread).await?;
        server.call("turn/start", turn_start(&text(&thread["thread"]["id"]), user)).await?;

        let mut answer = Answer { text: String::new(), finished: true, usage: Usage::default() };
        while let Some(Message { method, params, .. }) = messages.recv().await {
            match (&*method, params["item"]["type"].as_str()) {
                ("item/completed", Some("agentMessage")) => answer.text = text(&params["item"]["text"]),
                ("item/started", Some("contextCompaction")) => {
                    bail!(Refusal("the request exceeds the model's context window".into()))
                }
                // A later Codex may have a tool that is not switched off above.
                ("item/started", Some(kind)) if !matches!(kind, "userMessage" | "agentMessage" | "reasoning") => {
                    bail!(Refusal(format!("Codex let the verifier use a tool ({kind}); set a verifier of its own")))
                }
                ("thread/tokenUsage/updated", _) => {
                    answer.usage = items::usage(&params["tokenUsage"]["total"], &self.name)
                }
                ("turn/completed", _) => match items::outcome(&params["turn"]) {
                    Outcome::Succeeded => return Ok(answer),
                    Outcome::Failed { error, retry_after_s: None } => bail!(Refusal(error)),
                    Outcome::Failed { error, .. } => bail!(error),
                    Outcome::Interrupted => break,
                },
                _ => {}
            }
        }
        bail!("codex stopped before it answered")
    }
}

/// What to override in the user's `settings` to leave nothing but the provider.
fn bare(settings: &Value) -> Value {
    let servers = settings["mcp_servers"].as_object().into_iter().flat_map(Map::keys);
    json!({
        "features": FEATURES_OFF.iter().map(|name| (*name, false)).collect::<Value>(),
        "mcp_servers": servers.map(|name| (name, json!({"enabled": false}))).collect::<Value>(),
        "include_environment_context": false,
        "include_permissions_instructions": false,
        "project_doc_max_bytes": 0,
        "skills": {"include_instructions": false},
        "web_search": "disabled",
    })
}

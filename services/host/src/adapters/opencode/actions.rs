//! Slash commands and compaction, which opencode answers only once their turn has ended.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::conversation::{Shared, choices_of, message_id};
use super::wire::{Failure, Message, Session};
use crate::Prompt;

/// Commands of opencode's terminal UI, which its server does not list.
const COMPACTING: &[&str] = &["compact", "summarize"];
/// Only a person sets goals and loops.
const OURS: &[&str] = &["goal", "loop"];

#[derive(Deserialize)]
struct Command {
    name: String,
}

impl Shared {
    pub async fn command(self: &Arc<Self>, prompt: &Prompt) -> Result<bool> {
        let typed = prompt.text.trim().trim_start_matches('/');
        let (name, arguments) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
        ensure!(!OURS.contains(&name), "a loop cannot run /{name}");
        let known: Vec<Command> = self.api.get(&["command"]).await?;
        if !known.iter().any(|command| command.name == name) {
            ensure!(COMPACTING.contains(&name), "opencode has no command /{name}");
            return self.compact().await;
        }
        let (session, message) = (self.session().await?, message_id(&prompt.id));
        let mut body = choices_of(&session);
        if let Some(model) = session.model {
            body["model"] = format!("{}/{}", model.provider, model.id).into();
        }
        (body["messageID"], body["command"]) = (message.as_str().into(), name.into());
        body["arguments"] = arguments.trim().into();
        self.begin("command", body, Some(message));
        Ok(true)
    }

    pub async fn compact(self: &Arc<Self>) -> Result<bool> {
        // With nothing said since the last summary, another would only cost tokens.
        let Some(last) = self.last_answer().await?.filter(|last| !last.info.is_summary() || last.info.error.is_some())
        else {
            return Ok(false);
        };
        let chosen = self.session().await?.model.map(|model| (model.provider, model.id));
        let (provider, model) =
            chosen.or(last.info.provider.zip(last.info.model)).context("the session has no model")?;
        self.begin("summarize", json!({"providerID": provider, "modelID": model}), None);
        Ok(true)
    }

    pub async fn closing_words(&self) -> Result<String> {
        let parts =
            self.last_answer().await?.filter(|last| !last.info.is_summary()).into_iter().flat_map(|last| last.parts);
        Ok(parts.filter(|part| part.kind == "text").map(|part| part.text).collect::<Vec<_>>().join("\n"))
    }

    pub async fn session(&self) -> Result<Session> {
        self.api.session(&self.id).await?.context("opencode no longer has this session")
    }

    async fn last_answer(&self) -> Result<Option<Message>> {
        let messages = self.api.messages_back_to(&self.id, Message::is_assistants).await?;
        Ok(messages.into_iter().rfind(Message::is_assistants))
    }

    /// The watcher follows the turn, as it does a prompt's. The answer matters only if the turn never began.
    fn begin(self: &Arc<Self>, route: &'static str, body: Value, message: Option<String>) {
        self.aborting.store(false, Ordering::Relaxed);
        self.tracker.lock().expect(message);
        let shared = self.clone();
        tokio::spawn(async move {
            let path = ["session", &shared.id, route];
            if let Err(error) = shared.api.create::<IgnoredAny>(&path, &body, Duration::MAX).await {
                shared.tracker.lock().note_failure(Failure::of(format!("{error:#}")));
            }
            shared.wake.notify_one();
        });
        self.wake.notify_one();
    }
}

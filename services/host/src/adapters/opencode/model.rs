//! Asks the session's model something apart from the session.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use tokio::sync::oneshot;

use super::conversation::{Shared, choices_of, message_id};
use super::wire::Message;
use crate::{Answer, Model, Outcome, Refusal};

/// The plugin adds this agent, gives it no tools, and lets it see no instructions but the request's own.
/// Without the plugin the request fails, rather than being answered with the project's instructions.
pub(super) const VERIFIER_AGENT: &str = "goalpost-verifier";
const ANSWER_PATIENCE: Duration = Duration::from_secs(900);

pub(super) struct OwnModel(pub Arc<Shared>);

#[async_trait]
impl Model for OwnModel {
    async fn ask(&self, system: &str, user: &str) -> Result<Answer> {
        let session = self.0.session().await?;
        let denied = json!([{"permission": "*", "pattern": "*", "action": "deny"}]);
        // As a child it stays out of the person's list of sessions.
        let fresh = json!({"title": "goalpost verification", "parentID": session.id, "permission": denied});
        let fresh = self.0.api.create_session(&fresh).await?.id;
        let _deleted_on_drop = self.delete_later(fresh.clone());

        let question = message_id(&uuid::Uuid::now_v7().simple().to_string());
        let mut body = choices_of(&session);
        body["agent"] = VERIFIER_AGENT.into();
        body["messageID"] = question.as_str().into();
        body["system"] = system.into();
        body["parts"] = json!([{"type": "text", "text": user}]);
        let answer: Message = self.0.api.create(&["session", &fresh, "message"], &body, ANSWER_PATIENCE).await?;

        // opencode compacts what does not fit and goes on, which would have the model judge a summary.
        if answer.info.parent != Some(question) {
            return Err(Refusal("the request exceeds the model's context window".into()).into());
        }
        match answer.info.error.as_ref().map(|failure| failure.outcome()) {
            Some(Outcome::Failed { error, retry_after_s: None }) => Err(Refusal(error).into()),
            Some(Outcome::Failed { error, .. }) => Err(anyhow::Error::msg(error)),
            _ => Ok(Answer {
                text: answer.parts.iter().filter(|part| part.kind == "text").map(|part| part.text.as_str()).collect(),
                finished: answer.info.finish.as_deref() == Some("stop"),
                usage: answer.info.usage(),
            }),
        }
    }
}

impl OwnModel {
    /// Also when the request is given up, so that it stops spending tokens.
    fn delete_later(&self, session: String) -> oneshot::Sender<()> {
        let (guard, dropped) = oneshot::channel();
        let api = self.0.api.clone();
        tokio::spawn(async move {
            dropped.await.ok();
            let aborted = api.post(&["session", &session, "abort"], &json!({})).await;
            if let Err(error) = aborted.and(api.delete_session(&session).await) {
                tracing::debug!("cannot delete a verification's session: {error:#}");
            }
        });
        guard
    }
}

//! One opencode session as an [`Agent`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use goalpost_schemas::LoopKind;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::api::Api;
use super::events::{Server, toast};
use super::model::OwnModel;
use super::tracker::Tracker;
use super::watcher::Watcher;
use super::wire::{Message, Place, Session};
use crate::{Agent, Model, Person, Prompt, Signal};

pub struct Conversation {
    pub(super) shared: Arc<Shared>,
    server: Server,
    directory: String,
    outlives_host: bool,
    watcher: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// What the conversation and its watcher both use.
pub(super) struct Shared {
    pub api: Api,
    pub id: String,
    /// Absent where the person sits at opencode's own interface.
    pub person: Option<Arc<dyn Person>>,
    pub tracker: Mutex<Tracker>,
    pub wake: Notify,
    /// An abort that comes before the run has begun does nothing, so the watcher repeats it.
    pub aborting: AtomicBool,
    pub offers_tools: AtomicBool,
}

impl Conversation {
    /// `None` if the server has no such session. `outlives_host` says that its turns go on without this process.
    pub async fn find(server: &Server, id: &str, outlives_host: bool) -> Result<Option<Self>> {
        let Some(session) = server.api.session(id).await? else { return Ok(None) };
        Self::of(server, session, None, outlives_host).await.map(Some)
    }

    pub(super) async fn of(
        server: &Server,
        session: Session,
        person: Option<Arc<dyn Person>>,
        outlives_host: bool,
    ) -> Result<Self> {
        let api = server.api.in_directory(&session.directory);
        let settled = if api.busy().await?.contains(&session.id) {
            before_last_prompt(&api, &session.id).await?
        } else {
            api.messages_back_to(&session.id, |_| true).await?.last().map(Message::place).unwrap_or_default()
        };
        let tracker = Mutex::new(Tracker::new(&session.id, person.is_none(), settled));
        let (wake, aborting, offers_tools) = Default::default();
        let shared = Arc::new(Shared { api, id: session.id, person, tracker, wake, aborting, offers_tools });
        Ok(Self {
            shared,
            server: server.clone(),
            directory: session.directory,
            outlives_host,
            watcher: Mutex::default(),
        })
    }

    pub fn directory(&self) -> &str {
        &self.directory
    }

    pub fn offers_tools(&self) -> bool {
        self.shared.offers_tools.load(Ordering::Relaxed)
    }

    pub async fn is_busy(&self) -> Result<bool> {
        Ok(self.shared.api.busy().await?.contains(&self.shared.id))
    }

    /// Starts to signal, after any [`Agent::rejoin`]. A turn that is running has been signalled when this returns.
    pub async fn watch(&self, signals: mpsc::Sender<Signal>) -> Result<()> {
        let watcher = Watcher::start(self.shared.clone(), self.server.cues(), signals).await?;
        *self.watcher.lock() = Some(watcher);
        Ok(())
    }

    async fn send(&self, message: &str, prompt: &Prompt) -> Result<()> {
        let Shared { api, id, .. } = &*self.shared;
        let (source, title) = match &prompt.of_loop {
            Some(name) => ("loop", format!("loop {name}, run")),
            None => ("goal", "round".to_owned()),
        };
        let mut body = choices_of(&self.shared.session().await?);
        body["messageID"] = message.into();
        // The person sees only the first part, and the model only the second.
        body["parts"] = json!([
            {"id": format!("prt_{}a", prompt.id), "type": "text", "ignored": true,
             "text": format!("goalpost: {title} {}", prompt.round)},
            {"id": format!("prt_{}b", prompt.id), "type": "text", "synthetic": true, "text": prompt.text,
             "metadata": {"source": source, "round": prompt.round}},
        ]);
        match api.post(&["session", id, "prompt_async"], &body).await {
            // It may have arrived all the same, and sending it again could run it twice.
            Err(error) if !matches!(api.message(id, message).await, Ok(Some(_))) => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Agent for Conversation {
    async fn prompt(&self, prompt: &Prompt) -> Result<()> {
        let message = message_id(&prompt.id);
        self.shared.aborting.store(false, Ordering::Relaxed);
        self.shared.tracker.lock().expect(Some(message.clone()));
        self.send(&message, prompt).await.inspect_err(|_| self.shared.tracker.lock().abandon())?;
        self.shared.wake.notify_one();
        Ok(())
    }

    async fn interrupt(&self) -> Result<()> {
        self.shared.aborting.store(true, Ordering::Relaxed);
        self.shared.abort().await
    }

    async fn rejoin(&self, prompt: Option<&str>) -> Result<bool> {
        if !self.outlives_host && !self.is_busy().await? {
            return Ok(false);
        }
        let Shared { api, id, person, tracker, .. } = &*self.shared;
        let prompt = prompt.map(message_id);
        let settled = match &prompt {
            None => before_last_prompt(api, id).await?,
            Some(prompt) => match api.message(id, prompt).await? {
                Some(message) => just_before(&message),
                None => return Ok(false),
            },
        };
        let mut rejoined = Tracker::new(id, person.is_none(), settled);
        rejoined.expect(prompt);
        *tracker.lock() = rejoined;
        Ok(true)
    }

    fn loop_kinds(&self) -> &'static [LoopKind] {
        LoopKind::ALL
    }

    async fn command(&self, prompt: &Prompt) -> Result<bool> {
        self.shared.command(prompt).await
    }

    async fn compact(&self) -> Result<bool> {
        self.shared.compact().await
    }

    async fn closing_words(&self) -> Result<String> {
        self.shared.closing_words().await
    }

    async fn offer_tools(&self, offered: bool) {
        self.shared.offers_tools.store(offered, Ordering::Relaxed);
    }

    async fn notify(&self, line: &str) {
        toast(&self.shared.api, line).await;
    }

    fn conversation(&self) -> Option<String> {
        Some(self.shared.id.clone())
    }

    fn model(&self) -> Option<Arc<dyn Model>> {
        Some(Arc::new(OwnModel(self.shared.clone())))
    }
}

impl Shared {
    pub async fn abort(&self) -> Result<()> {
        self.api.post(&["session", &self.id, "abort"], &json!({})).await
    }
}

/// A prompt that does not repeat the session's mode and model would change them.
pub(super) fn choices_of(session: &Session) -> Value {
    let mut body = json!({});
    if let Some(agent) = &session.agent {
        body["agent"] = json!(agent);
    }
    if let Some(model) = &session.model {
        body["model"] = json!({"providerID": model.provider, "modelID": model.id});
        if let Some(variant) = model.variant.as_ref().filter(|variant| *variant != "default") {
            body["variant"] = json!(variant);
        }
    }
    body
}

/// Ids are shared by all sessions: one that is used again overwrites the first message.
pub(super) fn message_id(unique: &str) -> String {
    format!("msg_{unique}")
}

fn just_before(message: &Message) -> Place {
    Place(message.info.time.created, String::new())
}

/// The place before the last message that has an answer under way, or else before the last user message.
async fn before_last_prompt(api: &Api, session: &str) -> Result<Place> {
    let messages = api.messages_back_to(session, |message| !message.is_assistants()).await?;
    let unfinished =
        messages.iter().rfind(|message| message.is_assistants()).filter(|last| last.info.time.completed.is_none());
    let prompt = messages.iter().rfind(|message| !message.is_assistants());
    Ok(unfinished.into_iter().chain(prompt).map(just_before).min().unwrap_or_default())
}

//! One event stream for a whole server. An event is only a cue to read the session again: idle does not mean done,
//! and what is missed while the stream is down is never repeated.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::Response;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Address, Api};
use super::wire::Failure;

/// A conversation that falls further behind reads everything again.
const MAX_WAITING_CUES: usize = 1024;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// opencode sends heartbeats much more often.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const TOAST_TIME: Duration = Duration::from_secs(12);

#[derive(Clone, Debug)]
pub(super) enum Cue {
    Changed {
        session: String,
    },
    /// Some failures leave no message behind, only this.
    Failed {
        session: String,
        failure: Failure,
    },
    Moved {
        session: String,
    },
    Deleted {
        session: String,
    },
    /// A fork names its origin only in its title.
    Forked {
        title: String,
    },
    Missed,
}

/// A connection to an opencode server.
#[derive(Clone)]
pub struct Server {
    pub(super) api: Api,
    cues: broadcast::Sender<Cue>,
    _reader: Arc<AbortOnDropHandle<()>>,
}

impl Server {
    /// Once connected, it connects again whenever the server restarts.
    pub async fn connect(address: Address) -> Result<Self> {
        let api = Api::new(address)?;
        let stream = api.events().await?;
        let cues = broadcast::Sender::new(MAX_WAITING_CUES);
        let reader = tokio::spawn(read_forever(api.clone(), stream, cues.clone()));
        Ok(Self { api, cues, _reader: Arc::new(AbortOnDropHandle::new(reader)) })
    }

    pub(super) fn cues(&self) -> broadcast::Receiver<Cue> {
        self.cues.subscribe()
    }
}

/// Shows the text in the terminal UIs of the API's directory, if there are any.
pub(super) async fn toast(api: &Api, text: &str) {
    let toast =
        json!({"title": "goalpost", "message": text, "variant": "info", "duration": TOAST_TIME.as_millis() as u64});
    if let Err(error) = api.post(&["tui", "show-toast"], &toast).await {
        tracing::debug!("cannot show a toast: {error:#}");
    }
}

async fn read_forever(api: Api, mut stream: Response, cues: broadcast::Sender<Cue>) {
    loop {
        let mut events = stream.bytes_stream().eventsource();
        while let Ok(Some(Ok(event))) = tokio::time::timeout(MAX_SILENCE, events.next()).await {
            let cue = goalpost_schemas::json::parse(event.data.as_bytes()).ok().and_then(Envelope::into_cue);
            cue.and_then(|cue| cues.send(cue).ok());
        }
        stream = loop {
            tokio::time::sleep(RECONNECT_PAUSE).await;
            if let Ok(stream) = api.events().await {
                break stream;
            }
        };
        cues.send(Cue::Missed).ok();
    }
}

#[derive(Deserialize)]
struct Envelope {
    payload: Event,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    #[serde(rename = "sessionID")]
    session: String,
    info: Titled,
    part: PartHead,
    status: Kind,
    error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Titled {
    title: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kind {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PartHead {
    r#type: String,
    tool: String,
    state: StateHead,
    /// Only the model's text has one.
    time: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateHead {
    status: String,
}

impl PartHead {
    /// Streaming text and the growing output of a command change nothing that is reported.
    fn matters(&self) -> bool {
        match self.r#type.as_str() {
            "tool" => self.tool == "task" || matches!(self.state.status.as_str(), "completed" | "error"),
            "text" | "file" | "subtask" => self.time.is_none(),
            _ => false,
        }
    }
}

impl Envelope {
    fn into_cue(self) -> Option<Cue> {
        let Properties { session, info, part, status, error } = self.payload.properties;
        match self.payload.r#type.as_str() {
            "session.error" => Some(Cue::Failed { session, failure: error? }),
            "session.next.moved" => Some(Cue::Moved { session }),
            "session.deleted" => Some(Cue::Deleted { session }),
            "session.created" => info.title.contains(" (fork #").then_some(Cue::Forked { title: info.title }),
            "session.status" => (status.r#type == "idle").then_some(Cue::Changed { session }),
            "message.part.updated" => part.matters().then_some(Cue::Changed { session }),
            "message.updated" => Some(Cue::Changed { session }),
            kind => {
                (kind.starts_with("permission.") || kind.starts_with("question.")).then_some(Cue::Changed { session })
            }
        }
    }
}

/// The title that opencode gives to a fork of a session with this one.
pub(super) fn fork_title(title: &str) -> String {
    let numbered = title.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (fork #"));
    let (stem, number) =
        numbered.and_then(|(stem, number)| Some((stem, number.parse().ok()?))).unwrap_or((title, 0u32));
    format!("{stem} (fork #{})", number.saturating_add(1))
}

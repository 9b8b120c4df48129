//! Server-sent events that outlive their connection.

use std::time::Duration;

use eventsource_stream::{Event, Eventsource};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use goalpost_schemas::SessionCommands;
use reqwest::header;
use serde::de::DeserializeOwned;

use crate::{Client, Result};

const EVENT_STREAM: &str = "text/event-stream";
/// Keeps a server that closes every stream at once from being hammered.
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

struct Subscription {
    client: Client,
    path: String,
    last_id: String,
    events: Option<BoxStream<'static, Event>>,
}

impl Subscription {
    async fn next(&mut self) -> Result<Event> {
        loop {
            let events = match &mut self.events {
                Some(events) => events,
                None => self.events.insert(Self::connect(&self.client, &self.path, &self.last_id).await?),
            };
            if let Some(event) = events.next().await {
                self.last_id.clone_from(&event.id);
                return Ok(event);
            }
            self.events = None;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// The events of one connection, until it ends or breaks.
    async fn connect(client: &Client, path: &str, last_id: &str) -> Result<BoxStream<'static, Event>> {
        let mut request = client.get(path).header(header::ACCEPT, EVENT_STREAM);
        if !last_id.is_empty() {
            request = request.header("last-event-id", last_id);
        }
        let response = client.open(request).await?;
        let content_type = response.headers().get(header::CONTENT_TYPE);
        if !content_type.is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes())) {
            return Err(client.garbled("it is not an event stream".into()));
        }
        let events = response.bytes_stream().eventsource().into_stream();
        Ok(events.scan((), |(), event| std::future::ready(event.ok())).boxed())
    }
}

impl Client {
    /// The tenant's commands still in force, then new ones. After a reconnection, those in force come again.
    pub fn follow_commands(&self) -> BoxStream<'static, Result<SessionCommands>> {
        self.follow("/v1/commands".into(), String::new())
    }

    /// Ends after its first error, which is a refusal or a failure that outlasted the client's patience.
    pub(crate) fn follow<T>(&self, path: String, last_id: String) -> BoxStream<'static, Result<T>>
    where
        T: DeserializeOwned + Send,
    {
        let subscription = Subscription { client: self.clone(), path, last_id, events: None };
        let read = |mut subscription: Subscription| async move {
            let event = subscription.next().await?;
            Ok(Some((subscription.client.decode(event.data.as_bytes())?, subscription)))
        };
        stream::try_unfold(subscription, read).boxed()
    }
}

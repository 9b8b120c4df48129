//! opencode's HTTP routes.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use goalpost_schemas::text::one_line;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::wire::{Ask, Message, Place, Session};

/// The first request for a directory waits for its plugins and their packages.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_PAGE: usize = 4;
/// How far back a conversation is read after a gap.
const MAX_PAGE: usize = 4096;

/// Where an opencode server listens.
pub enum Address {
    Url {
        url: String,
        user: String,
        password: Option<String>,
    },
    /// The plugin's relay to a terminal UI, which has no port.
    Socket(PathBuf),
}

#[derive(Clone)]
pub(super) struct Api {
    http: reqwest::Client,
    base: Url,
    login: Option<(String, String)>,
    /// One server hosts many directories.
    directory: Option<String>,
}

impl Api {
    pub fn new(address: Address) -> Result<Self> {
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let (builder, url, login) = match address {
            Address::Url { url, user, password } => (builder, url, password.map(|password| (user, password))),
            Address::Socket(path) => (builder.unix_socket(path), "http://opencode".into(), None),
        };
        let base = Url::parse(&url).ok().filter(|base| base.scheme() == "http" && base.password().is_none());
        let base = base.context("opencode's address must be like http://127.0.0.1:4096, with no password in it")?;
        Ok(Self { http: builder.tls_certs_only([]).build()?, base, login, directory: None })
    }

    pub fn in_directory(&self, directory: &str) -> Self {
        Self { directory: Some(directory.to_owned()), ..self.clone() }
    }

    pub async fn session(&self, id: &str) -> Result<Option<Session>> {
        self.find(&["session", id]).await
    }

    pub async fn message(&self, session: &str, id: &str) -> Result<Option<Message>> {
        self.find(&["session", session, "message", id]).await
    }

    /// The sessions that are not idle.
    pub async fn busy(&self) -> Result<HashSet<String>> {
        #[derive(Deserialize)]
        struct Status {
            r#type: String,
        }
        let statuses: HashMap<String, Status> = self.get(&["session", "status"]).await?;
        Ok(statuses.into_iter().filter(|(_, status)| status.r#type != "idle").map(|(id, _)| id).collect())
    }

    /// The newest messages, oldest first: enough of them to hold one that `is_old`, if there is one.
    pub async fn messages_back_to(&self, session: &str, is_old: impl Fn(&Message) -> bool) -> Result<Vec<Message>> {
        let mut limit = FIRST_PAGE;
        loop {
            let request = self.request(Method::GET, &["session", session, "message"]).query(&[("limit", limit)]);
            let mut messages: Vec<Message> = find(request).await?.unwrap_or_default();
            if messages.len() < limit || limit >= MAX_PAGE || messages.iter().any(&is_old) {
                messages.sort_by_cached_key(Message::place);
                return Ok(messages);
            }
            limit *= 4;
        }
    }

    pub async fn messages_after(&self, session: &str, place: &Place) -> Result<Vec<Message>> {
        let mut messages = self.messages_back_to(session, |message| message.place() <= *place).await?;
        messages.retain(|message| message.place() > *place);
        Ok(messages)
    }

    pub async fn asks(&self) -> Result<Vec<Ask>> {
        let (mut asks, questions): (Vec<_>, Vec<_>) =
            tokio::try_join!(self.get(&["permission"]), self.get(&["question"]))?;
        asks.extend(questions);
        Ok(asks)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        decode(send(self.request(Method::GET, path)).await?).await
    }

    pub async fn post(&self, path: &[&str], body: &Value) -> Result<()> {
        accepted(send(self.request(Method::POST, path).json(body)).await?).await.map(drop)
    }

    pub async fn create<T: DeserializeOwned>(&self, path: &[&str], body: &Value, patience: Duration) -> Result<T> {
        decode(send(self.request(Method::POST, path).json(body).timeout(patience)).await?).await
    }

    pub async fn create_session(&self, body: &Value) -> Result<Session> {
        self.create(&["session"], body, REQUEST_TIMEOUT).await
    }

    pub async fn delete_session(&self, id: &str) -> Result<()> {
        find::<IgnoredAny>(self.request(Method::DELETE, &["session", id])).await.map(drop)
    }

    /// The events of every directory. The stream has no end and no way to resume.
    pub async fn events(&self) -> Result<Response> {
        let opening = send(self.endless_request(Method::GET, &["global", "event"]));
        accepted(tokio::time::timeout(REQUEST_TIMEOUT, opening).await.context("opencode does not answer")??).await
    }

    async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        find(self.request(Method::GET, path)).await
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.endless_request(method, path).timeout(REQUEST_TIMEOUT)
    }

    fn endless_request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
        let request = self.http.request(method, url).query(&[("directory", &self.directory)]);
        self.login.iter().fold(request, |request, (user, password)| request.basic_auth(user, Some(password)))
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| anyhow!("opencode is out of reach: {}", anyhow!(error).root_cause()))
}

async fn find<T: DeserializeOwned>(request: RequestBuilder) -> Result<Option<T>> {
    let response = send(request).await?;
    if response.status() == StatusCode::NOT_FOUND { Ok(None) } else { decode(response).await.map(Some) }
}

async fn accepted(response: Response) -> Result<Response> {
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED => bail!("opencode refused the password; set OPENCODE_SERVER_PASSWORD to its own"),
        status => bail!("opencode answered {status}: {}", one_line(&response.text().await.unwrap_or_default(), 500)),
    }
}

async fn decode<T: DeserializeOwned>(response: Response) -> Result<T> {
    let body = accepted(response).await?.bytes().await.context("opencode's answer was cut short")?;
    goalpost_schemas::json::parse(&body).context("opencode's answer has an unknown shape")
}

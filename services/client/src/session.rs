//! The routes of one session.

use std::time::Duration;

use futures::stream::BoxStream;
use goalpost_schemas::{
    AtRevision, Block, Command, Commands, Done, Event, Goal, GoalSettings, LogEntry, LogPage, Pause, Resume, SessionId,
    Tool, ToolAnswer, Tools,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;

use crate::{Client, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// One segment of a path. URL parsers drop `.` and `..` however they are escaped, so those follow a control
/// character, which no name may hold and which the gateway removes.
pub(crate) fn segment(name: &str) -> String {
    let guard = if matches!(name, "." | "..") { "%7F" } else { "" };
    format!("{guard}{}", utf8_percent_encode(name, RESERVED))
}

#[derive(Clone)]
pub struct Session {
    client: Client,
    id: SessionId,
    path: String,
}

impl Client {
    pub fn session(&self, id: SessionId) -> Session {
        Session { client: self.clone(), path: format!("/v1/sessions/{}", segment(id.as_str())), id }
    }
}

impl Session {
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The current goal, unless there is none or it was cleared.
    pub async fn goal(&self) -> Result<Option<Goal>> {
        match self.client.json(self.get("/goal")).await {
            Err(error) if error.problem().is_some_and(|problem| problem.code == "no_goal") => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Sets a new goal in place of any current one.
    pub async fn set_goal(&self, settings: &GoalSettings) -> Result<Goal> {
        self.change(Method::POST, "/goal", settings).await
    }

    pub async fn edit_goal(&self, settings: &GoalSettings) -> Result<Goal> {
        self.change(Method::PATCH, "/goal", settings).await
    }

    pub async fn clear_goal(&self, at: &AtRevision) -> Result<Goal> {
        self.change(Method::DELETE, "/goal", at).await
    }

    pub async fn pause(&self, pause: &Pause) -> Result<Goal> {
        self.change(Method::POST, "/goal/pause", pause).await
    }

    pub async fn resume(&self, resume: &Resume) -> Result<Goal> {
        self.change(Method::POST, "/goal/resume", resume).await
    }

    pub async fn done(&self, done: &Done) -> Result<Goal> {
        self.change(Method::POST, "/goal/done", done).await
    }

    pub async fn block(&self, block: &Block) -> Result<Goal> {
        self.change(Method::POST, "/goal/block", block).await
    }

    pub async fn accept_finding(&self, finding: &str, at: &AtRevision) -> Result<Goal> {
        self.change(Method::POST, &format!("/goal/findings/{}/accept", segment(finding)), at).await
    }

    /// The report, in Markdown.
    pub async fn report(&self) -> Result<String> {
        self.client.text(self.get("/goal/report")).await
    }

    /// The last turn's diff against the baseline.
    pub async fn diff(&self) -> Result<String> {
        self.client.text(self.get("/goal/diff")).await
    }

    /// Applies the events in order, all or none, then answers as [`Self::commands`] does.
    pub async fn send_events(&self, events: &[Event], after: u64, wait: Duration) -> Result<Vec<Command>> {
        // A round's trace starts here, if this process is traced.
        let span = goalpost_telemetry::span!(None, "send events", otel.kind = "client", goalpost.events = events.len());
        let mut request = self.write(Method::POST, "/events", events);
        if let Some(traceparent) = goalpost_telemetry::traceparent(&span) {
            request = request.header("traceparent", traceparent);
        }
        self.poll(request, after, wait).await
    }

    /// The commands in force past `after`. While there are none it waits up to `wait`, which is at most a minute.
    pub async fn commands(&self, after: u64, wait: Duration) -> Result<Vec<Command>> {
        self.poll(self.get("/commands"), after, wait).await
    }

    pub async fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self.client.json::<Tools>(self.get("/tools")).await?.tools)
    }

    pub async fn call_tool(&self, name: &str, input: &impl Serialize) -> Result<ToolAnswer> {
        self.client.json(self.write(Method::POST, &format!("/tools/{}", segment(name)), input)).await
    }

    /// One page of the log.
    pub async fn log(&self, after: u64) -> Result<LogPage> {
        self.client.json(self.get("/log").query(&[("after", after)])).await
    }

    /// The log past `after`, then each new entry as it is committed. It reconnects and misses nothing.
    pub fn follow_log(&self, after: u64) -> BoxStream<'static, Result<LogEntry>> {
        self.client.follow(format!("{}/log", self.path), after.to_string())
    }

    /// Deletes everything about the session but its usage totals.
    pub async fn purge(&self) -> Result<()> {
        self.client.delete(&self.path).await
    }

    pub(crate) fn get(&self, route: &str) -> RequestBuilder {
        self.client.get(&format!("{}{route}", self.path))
    }

    pub(crate) fn write(&self, method: Method, route: &str, body: &(impl Serialize + ?Sized)) -> RequestBuilder {
        self.client.write(method, &format!("{}{route}", self.path), body)
    }

    async fn change(&self, method: Method, route: &str, body: &impl Serialize) -> Result<Goal> {
        self.client.json(self.write(method, route, body)).await
    }

    async fn poll(&self, request: RequestBuilder, after: u64, wait: Duration) -> Result<Vec<Command>> {
        let request = request.query(&[("after", after), ("wait", wait.as_secs())]);
        Ok(self.client.json::<Commands>(request).await?.commands)
    }
}

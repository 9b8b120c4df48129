//! The HTTP API, called with plain requests so that the wire is what is tested.

mod access;
mod evidence;
mod input;
mod loops;
mod nats;
mod overview;
mod replicas;
mod retention;
mod tenants;
mod webhooks;

use std::sync::atomic::{AtomicU64, Ordering};

use eventsource_stream::Eventsource;
use futures::stream::{BoxStream, StreamExt};
use goalpost_store::Store;
use goalpost_testkit::{ADMIN_TOKEN, PATIENCE, Stack, http};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// One token at one gateway.
#[derive(Clone)]
struct Api {
    url: String,
    token: String,
    http: reqwest::Client,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: HeaderMap,
    /// A string unless it is JSON.
    body: Value,
}

impl Api {
    fn admin(url: &str) -> Self {
        Self { url: url.to_owned(), token: ADMIN_TOKEN.to_owned(), http: http() }
    }

    async fn shared_admin() -> Self {
        Self::admin(Stack::shared().await.url())
    }

    fn at(&self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self.clone() }
    }

    fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// Creates a tenant, and returns its owner.
    async fn tenant(&self, id: &str, mut settings: Value) -> Self {
        settings["id"] = id.into();
        self.ok("POST /v1/tenants", settings).await;
        self.issue(id, json!({"role": "owner"})).await.0
    }

    /// The token's holder, and its id.
    async fn issue(&self, tenant: &str, request: Value) -> (Self, String) {
        let issued = self.ok(&format!("POST /v1/tenants/{tenant}/tokens"), request).await;
        (self.with_token(issued["token"].as_str().unwrap()), issued["id"].as_str().unwrap().to_owned())
    }

    /// `line` is a method and a path.
    fn request(&self, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// A null body is left out.
    async fn send(&self, line: &str, body: Value) -> Answer {
        answer(if body.is_null() { self.request(line) } else { self.request(line).json(&body) }).await
    }

    async fn send_once(&self, key: &str, line: &str, body: Value) -> Answer {
        answer(self.request(line).header("idempotency-key", key).json(&body)).await
    }

    async fn ok(&self, line: &str, body: Value) -> Value {
        self.send(line, body).await.ok()
    }

    async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    async fn status(&self, line: &str) -> u16 {
        self.send(line, Value::Null).await.status
    }

    async fn set_goal(&self, session: &str, settings: Value) -> Value {
        self.ok(&format!("POST /v1/sessions/{session}/goal"), settings).await
    }

    async fn emit(&self, session: &str, events: impl Into<Vec<Value>>) {
        self.ok(&format!("POST /v1/sessions/{session}/events"), events.into().into()).await;
    }

    async fn stream(&self, path: &str, last_id: &str) -> Stream {
        let request = self.request(&format!("GET {path}")).header("accept", "text/event-stream");
        let response = request.header("last-event-id", last_id).send().await.unwrap().error_for_status().unwrap();
        Stream(response.bytes_stream().eventsource().map(Result::unwrap).boxed())
    }
}

async fn answer(request: reqwest::RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.unwrap();
    Answer { status, headers, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) }
}

impl Answer {
    #[track_caller]
    fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.body
    }

    /// It is a problem with this status, whose detail holds these words.
    #[track_caller]
    fn refused(&self, status: u16, words: &str) {
        assert_eq!((self.status, &self.body["status"]), (status, &json!(status)), "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.body["code"].is_string() && self.body["detail"].as_str().unwrap().contains(words), "{self:?}");
    }
}

struct Stream(BoxStream<'static, eventsource_stream::Event>);

impl Stream {
    /// The next event's id and data, or nothing if the stream has ended.
    async fn next(&mut self) -> Option<(String, Value)> {
        let event = tokio::time::timeout(PATIENCE, self.0.next()).await.expect("the stream is silent")?;
        Some((event.id, serde_json::from_str(&event.data).unwrap()))
    }

    async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.next().await.expect("the stream has ended") {
                (_, data) if wanted(&data) => return data,
                _ => {}
            }
        }
    }

    async fn ends(mut self) {
        while self.next().await.is_some() {}
    }
}

fn event(kind: &str, mut fields: Value) -> Value {
    static SENT: AtomicU64 = AtomicU64::new(0);
    fields["id"] = format!("e{}", SENT.fetch_add(1, Ordering::Relaxed)).into();
    fields["type"] = format!("session.{kind}").into();
    fields
}

/// A goal whose turns code decides, so that it needs no verifier.
fn checked_goal(objective: &str) -> Value {
    json!({"objective": objective, "checks": ["make"]})
}

/// A turn whose check fails, and whose diff adds `line` to `path` this many times.
fn failed_turn(path: &str, line: &str, times: usize) -> Value {
    let header = format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n");
    let diff = format!("{header}@@ -0,0 +1,{times} @@\n{}", format!("+{line}\n").repeat(times));
    event("execution.succeeded", json!({"diff": diff, "checks": [{"command": "make", "exit_code": 2, "output": "no"}]}))
}

/// The field of each entry in a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

pub struct Database(Store);

impl Database {
    pub async fn at(url: &str) -> Self {
        Self(Store::connect(&goalpost_store::Config::new(url)).await.unwrap())
    }

    pub async fn shared() -> Self {
        Self::at(&Stack::shared().await.running.database_url).await
    }

    pub async fn run(&self, statements: &str) {
        self.0.client().await.unwrap().batch_execute(statements).await.unwrap();
    }

    pub async fn count(&self, rows: &str) -> i64 {
        self.0.client().await.unwrap().query_one(&format!("SELECT count(*) FROM {rows}"), &[]).await.unwrap().get(0)
    }

    /// Looks in every column of every table, as text and as bytes.
    pub async fn tables_holding(&self, text: &str) -> Vec<String> {
        let client = self.0.client().await.unwrap();
        let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1";
        let mut holding = Vec::new();
        for table in client.query(tables, &[]).await.unwrap().iter().map(|row| row.get::<_, String>(0)) {
            let search = format!(
                "SELECT FROM {table} AS t
                 WHERE strpos(t::text, $1) > 0 OR strpos(t::text, encode(convert_to($1, 'UTF8'), 'hex')) > 0 LIMIT 1"
            );
            holding.extend(client.query_opt(&search, &[&text]).await.unwrap().map(|_| table));
        }
        holding
    }
}

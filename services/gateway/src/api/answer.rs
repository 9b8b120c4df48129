//! What a handler returns. Its type says how it is sent, and how it is documented.

use std::convert::Infallible;
use std::marker::PhantomData;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream::{BoxStream, Stream, StreamExt};
use goalpost_schemas::{Problem, json};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

pub const JSON: &str = "application/json";
pub const PROBLEM: &str = "application/problem+json";
pub const EVENT_STREAM: &str = "text/event-stream";
const PLAIN: &str = "text/plain; charset=utf-8";
const MARKDOWN: &str = "text/markdown; charset=utf-8";

pub trait Answer {
    const STATUS: StatusCode = StatusCode::OK;

    /// The `content` of its OpenAPI response.
    fn content(schemas: &mut SchemaGenerator) -> Value;

    fn send(self) -> Response;
}

fn respond(status: StatusCode, media_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub fn refuse(problem: &Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = respond(status, PROBLEM, json::bytes(problem));
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

pub struct Json<T, const STATUS: u16 = 200>(pub T);

impl<T: Serialize + JsonSchema, const STATUS: u16> Answer for Json<T, STATUS> {
    const STATUS: StatusCode = match StatusCode::from_u16(STATUS) {
        Ok(status) => status,
        Err(_) => panic!("not an HTTP status"),
    };

    fn content(schemas: &mut SchemaGenerator) -> Value {
        json!({JSON: {"schema": schemas.subschema_for::<T>()}})
    }

    fn send(self) -> Response {
        respond(Self::STATUS, JSON, json::bytes(&self.0))
    }
}

/// The JSON of a `T`.
pub struct Written<T>(pub String, pub PhantomData<fn() -> T>);

impl<T: Serialize> From<&T> for Written<T> {
    fn from(value: &T) -> Self {
        Self(json::write(value), PhantomData)
    }
}

impl<T: Serialize + JsonSchema> Answer for Written<T> {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        Json::<T>::content(schemas)
    }

    fn send(self) -> Response {
        respond(Self::STATUS, JSON, self.0)
    }
}

impl Answer for () {
    const STATUS: StatusCode = StatusCode::NO_CONTENT;

    fn content(_: &mut SchemaGenerator) -> Value {
        json!({})
    }

    fn send(self) -> Response {
        Self::STATUS.into_response()
    }
}

/// Users' text, which no browser may take for a page.
pub struct Text<const IS_MARKDOWN: bool = false>(pub String);

impl<const IS_MARKDOWN: bool> Text<IS_MARKDOWN> {
    const MEDIA_TYPE: &str = if IS_MARKDOWN { MARKDOWN } else { PLAIN };
}

impl<const IS_MARKDOWN: bool> Answer for Text<IS_MARKDOWN> {
    fn content(_: &mut SchemaGenerator) -> Value {
        json!({Self::MEDIA_TYPE: {"schema": {"type": "string"}}})
    }

    fn send(self) -> Response {
        let mut response = respond(Self::STATUS, Self::MEDIA_TYPE, self.0);
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}

pub type Markdown = Text<true>;

/// Server-sent events, each with a `T` as its data.
pub struct Events<T>(BoxStream<'static, Event>, PhantomData<fn() -> T>);

impl<T: Serialize> Events<T> {
    /// `id` gives an event's `id`, which a client sends back as `Last-Event-ID`.
    pub fn new(items: impl Stream<Item = T> + Send + 'static, id: fn(&T) -> Option<u64>) -> Self
    where
        T: 'static,
    {
        let events = items.map(move |item| {
            id(&item).map_or_else(Event::default, |id| Event::default().id(id.to_string())).data(json::write(&item))
        });
        Self(events.boxed(), PhantomData)
    }
}

impl<T: JsonSchema> Answer for Events<T> {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        json!({EVENT_STREAM: {"x-data-schema": schemas.subschema_for::<T>()}})
    }

    fn send(self) -> Response {
        let events = Sse::new(self.0.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
        // Keeps nginx from holding events back.
        ([("x-accel-buffering", "no")], events).into_response()
    }
}

/// One of two forms, chosen by the `Accept` header.
pub enum Either<A, B> {
    Usual(A),
    Asked(B),
}

impl<A: Answer, B: Answer> Answer for Either<A, B> {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        let forms = [A::content(schemas), B::content(schemas)];
        Value::Object(forms.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect())
    }

    fn send(self) -> Response {
        match self {
            Self::Usual(answer) => answer.send(),
            Self::Asked(answer) => answer.send(),
        }
    }
}

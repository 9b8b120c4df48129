//! A route's declaration, and what happens around every handler.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use axum::routing::on;
use futures::future::BoxFuture;
use goalpost_schemas::{Problem, Role};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use tracing::Instrument;

use super::body::Incoming;
use super::{Answer, Call, Result, refuse};
use crate::access::Caller;
use crate::{Gateway, metrics};

type Describe<T> = fn(&mut SchemaGenerator) -> T;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub name: &'static str,
    pub summary: &'static str,
    /// `None` for a route that needs no token.
    pub roles: Option<&'static [Role]>,
    /// Whether a token that is confined to one session may call it, although its path names no session.
    pub any_scope: bool,
    pub takes_idempotency_key: bool,
    pub queries: Vec<Describe<Schema>>,
    pub body: Option<Describe<Schema>>,
    pub status: StatusCode,
    pub content: Describe<serde_json::Value>,
    handler: Box<dyn Fn(Call) -> BoxFuture<'static, Result<Response>> + Send + Sync>,
}

impl Route {
    /// `line` is a method and a path. Nobody may call the route until it is given [`Self::roles`].
    pub fn new<A: Answer, F>(line: &'static str, handler: fn(Call) -> F) -> Self
    where
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        Self {
            method: method.parse().expect("an HTTP method"),
            path,
            name: "",
            summary: "",
            roles: Some(&[]),
            any_scope: false,
            takes_idempotency_key: method != "GET",
            queries: Vec::new(),
            body: None,
            status: A::STATUS,
            content: A::content,
            handler: Box::new(move |call| Box::pin(async move { handler(call).await.map(A::send) })),
        }
    }

    /// `name` is its OpenAPI `operationId`, and its label in metrics.
    pub fn named(self, name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, ..self }
    }

    pub fn roles(self, roles: &'static [Role]) -> Self {
        Self { roles: Some(roles), ..self }
    }

    pub fn public(self) -> Self {
        Self { roles: None, ..self }
    }

    pub fn any_scope(self) -> Self {
        Self { any_scope: true, ..self }
    }

    /// For a write that does no harm when it is repeated.
    pub fn without_idempotency_key(self) -> Self {
        Self { takes_idempotency_key: false, ..self }
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.queries.push(T::json_schema);
        self
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    async fn answer(&self, gateway: &Arc<Gateway>, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let body = Incoming::new(body, &head.headers);
        let caller = match self.roles {
            Some(_) => gateway.access.identify(&head.headers).await?,
            None => Caller::Anyone,
        };
        let params = RawPathParams::from_request_parts(&mut head, &()).await;
        let params = params.map_err(|rejection| Problem::new(400, "invalid_path", rejection.body_text()))?;
        let call = Call { gateway: gateway.clone(), caller, params, head, body };
        self.admit(&call)?;
        (self.handler)(call).await
    }

    fn admit(&self, call: &Call) -> Result<()> {
        let (Some(roles), Some(role)) = (self.roles, call.caller.role()) else { return Ok(()) };
        if !roles.contains(&role) {
            let allowed = roles.iter().map(|role| role.as_str()).collect::<Vec<_>>().join(" or ");
            return Err(Caller::forbidden(format!("this token's role is {role}, and the route needs {allowed}")));
        }
        if let Some(own) = call.caller.session().filter(|_| !self.any_scope)
            && (call.raw_param("session").is_none() || call.param("session") != own.as_str())
        {
            return Err(Caller::forbidden(
                "this token is confined to one session, and the request is not for that one",
            ));
        }
        call.caller.tenant().map_or(Ok(()), |tenant| tenant.count_request())
    }
}

struct Served {
    route: Route,
    gateway: Arc<Gateway>,
    metrics: metrics::Requests,
}

impl Served {
    async fn serve(self: Arc<Self>, request: Request) -> Response {
        let (route, began) = (&self.route, Instant::now());
        let span = match route.roles {
            // Probes would drown the traces that matter.
            None => tracing::Span::none(),
            Some(_) => goalpost_telemetry::span!(
                request.headers().get("traceparent").and_then(|value| value.to_str().ok()),
                "request",
                otel.name = format!("{} {}", route.method, route.path),
                otel.kind = "server",
                otel.status_code = tracing::field::Empty,
                http.request.method = route.method.as_str(),
                http.route = route.path,
                http.response.status_code = tracing::field::Empty,
            ),
        };
        let answer = route.answer(&self.gateway, request).instrument(span.clone()).await;
        let mut response = answer.unwrap_or_else(|problem| refuse(&problem));
        span.record("http.response.status_code", i64::from(response.status().as_u16()));
        if response.status().is_server_error() {
            span.record("otel.status_code", "error");
        }
        if self.gateway.stop.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.metrics.record(response.status(), began.elapsed());
        response
    }
}

/// Serves `routes` beside what `router` already has.
pub fn router(mut router: Router, routes: Vec<Route>, gateway: &Arc<Gateway>) -> Router {
    for route in routes {
        let (path, method) = (route.path, route.method.clone().try_into().expect("a common method"));
        let served = Arc::new(Served { metrics: metrics::Requests::of(route.name), route, gateway: gateway.clone() });
        router = router.route(path, on(method, move |request: Request| served.serve(request)));
    }
    router
        .method_not_allowed_fallback(|request| turn_away(request, 405, "method_not_allowed", "see the Allow header"))
        .fallback(|request| turn_away(request, 404, "no_route", "/v1/openapi.json lists the routes"))
        // This builds each handler's service now, rather than for every request.
        .with_state(())
}

async fn turn_away(request: Request, status: u16, code: &str, advice: &str) -> Response {
    let (head, body) = request.into_parts();
    drop(Incoming::new(body, &head.headers));
    refuse(&Problem::new(status, code, format!("there is no route {} {}; {advice}", head.method, head.uri.path())))
}

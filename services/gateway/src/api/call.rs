//! One request, as its handler sees it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::RawPathParams;
use axum::http::request::Parts;
use goalpost_schemas::internal::{Envelope, Input, Reply, RequestKey};
use goalpost_schemas::{Hash, Problem, Role, SessionId, SessionKey, TenantId, now};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::body::Incoming;
use super::{Body, Result, parse_strictly};
use crate::Gateway;
use crate::access::Caller;

/// Only events carry evidence. Any other body has to fit a NATS message.
pub const MAX_SETTINGS_BYTES: usize = 1024 * 1024;
pub const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;

#[derive(Deserialize, JsonSchema)]
pub struct AsTenant {
    /// For the admin: the tenant to read.
    tenant: Option<TenantId>,
}

pub struct Call {
    pub gateway: Arc<Gateway>,
    pub caller: Caller,
    pub(super) params: RawPathParams,
    pub(super) head: Parts,
    pub(super) body: Incoming,
}

impl Call {
    /// A parameter of the route's path.
    pub fn param(&self, name: &str) -> &str {
        let value = self.raw_param(name).expect("the route's path names this parameter");
        // URL parsers drop these two segments however they are escaped, so clients put U+007F before them.
        value.strip_prefix('\u{7f}').filter(|dots| matches!(*dots, "." | "..")).unwrap_or(value)
    }

    pub(super) fn raw_param(&self, name: &str) -> Option<&str> {
        self.params.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub fn token(&self) -> Option<&str> {
        crate::access::bearer_token(&self.head.headers)
    }

    /// A parameter without a value counts as left out.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let pairs = self.head.uri.query().unwrap_or_default().split('&');
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        let filled = pairs.filter(has_value).collect::<Vec<_>>().join("&");
        let reader = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(filled.as_bytes()));
        serde_path_to_error::deserialize(reader).map_err(|error| Problem::invalid(format!("in the query, {error}")))
    }

    /// The tenant whose data is meant; for an admin who names none, every tenant.
    pub fn tenant_or_all(&self) -> Result<Option<TenantId>> {
        let may_name_one = self.head.uri.query().is_some_and(|query| query.contains("tenant="));
        let named = if may_name_one { self.query::<AsTenant>()?.tenant } else { None };
        named.iter().try_for_each(|named| self.caller.may_see(named))?;
        Ok(named.or_else(|| self.caller.tenant().map(|tenant| tenant.id.clone())))
    }

    /// Refuses a tenant that the admin names and that does not exist, so that a typo does not pass for an empty one.
    pub async fn check_tenant(&mut self) -> Result<()> {
        if let (Caller::Admin, Some(named)) = (&self.caller, self.tenant_or_all()?) {
            self.gateway.store.tenant(&named).await?;
        }
        Ok(())
    }

    pub fn tenant(&self) -> Result<TenantId> {
        self.tenant_or_all()?.ok_or_else(|| Problem::invalid("the admin belongs to no tenant; name one with ?tenant="))
    }

    /// The tenant that the path names.
    pub fn named_tenant(&self) -> Result<TenantId> {
        let tenant = self.param("tenant").parse().map_err(Problem::invalid)?;
        self.caller.may_see(&tenant)?;
        Ok(tenant)
    }

    pub fn session(&self) -> Result<SessionId> {
        self.param("session").parse().map_err(Problem::invalid)
    }

    pub fn session_key(&self) -> Result<SessionKey> {
        Ok(SessionKey::of(&self.tenant()?, &self.session()?))
    }

    pub async fn json<T: Serialize + DeserializeOwned>(&mut self) -> Result<T> {
        parse_strictly(self.body(MAX_SETTINGS_BYTES).await?.json()?)
    }

    /// Reads up to `max_bytes`, or the tenant's cap if that is lower.
    pub async fn body(&mut self, max_bytes: usize) -> Result<Body> {
        let patience = Duration::from_secs(self.gateway.config.body_timeout_s);
        let Some(tenant) = self.caller.tenant() else {
            return self.body.read(max_bytes.min(super::SMALL_BODY_BYTES), &[], patience).await;
        };
        let budgets = [&tenant.body_memory, &self.gateway.body_memory];
        let body = self.body.read(max_bytes.min(tenant.max_body_bytes), &budgets, patience).await?;
        // A slow body must not carry a write past its token's revocation.
        self.gateway.access.recheck(&self.caller).await.map(|()| body)
    }

    /// Frees the request's buffers, which matters to one that goes on to wait.
    pub fn end(self) -> (Arc<Gateway>, Caller) {
        (self.gateway, self.caller)
    }

    /// Stands for the `Idempotency-Key` of this tenant, role, method and target.
    pub fn idempotency_key(&self) -> Result<Option<Hash>> {
        let Some(key) = self.head.headers.get("idempotency-key") else { return Ok(None) };
        if !(1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
            return Err(Problem::invalid(format!(
                "Idempotency-Key must be 1 to {MAX_IDEMPOTENCY_KEY_BYTES} bytes long"
            )));
        }
        let tenant = self.caller.tenant().map_or("", |tenant| tenant.id.as_str());
        let route = self.head.extensions.get::<axum::extract::MatchedPath>().map_or("", |path| path.as_str());
        let role = self.caller.role().map_or("", Role::as_str);
        let scope = [tenant, role, self.head.method.as_str(), route].into_iter();
        let target = scope.chain(self.params.iter().map(|(_, value)| value)).map(str::as_bytes);
        Ok(Some(Hash::of(target.chain([key.as_bytes()]))))
    }

    /// Sends a person's or an agent's command to the session's driver, to be applied at most once and never late.
    pub async fn submit(&mut self, input: Input) -> Result<Reply> {
        let envelope = Envelope::new(self.tenant()?, self.session()?, input);
        self.gateway.command(envelope, self.idempotency_key()?).await
    }
}

impl Gateway {
    pub async fn command(&self, mut envelope: Envelope, idempotency_key: Option<Hash>) -> Result<Reply> {
        let hash = idempotency_key.unwrap_or_else(|| Hash(rand::random()));
        envelope.key = Some(RequestKey { hash, keep_reply: idempotency_key.is_some() });
        envelope.deadline = Some(now() + goalpost_bus::PATIENCE.as_millis() as u64);
        self.bus.submit(&envelope).await
    }
}

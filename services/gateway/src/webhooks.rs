//! Delivers the outbox that drivers fill, as Standard Webhooks describes. Any number of gateways may do so at once.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use goalpost_schemas::{TenantId, WebhookSettings, now, secret};
use goalpost_store::{Delivery, Store};
use ring::hmac;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::{Gateway, metrics};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Each tenant has one batch out at a time, so an endpoint that hangs holds up only its own tenant.
const MAX_TENANTS_AT_ONCE: usize = 64;
const DELIVERIES_PER_BATCH: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a claim keeps other gateways away. If this one dies, the delivery is due again afterwards.
const CLAIM: Duration = Duration::from_secs(45);
/// The waits between attempts, about three days in all.
const RETRY_DELAYS_S: [u64; 11] = [1, 5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400, 86_400];
const MIN_SECRET_BYTES: usize = 24;

pub async fn deliver_webhooks(gateway: Arc<Gateway>) {
    let courier = Arc::new(Courier { store: gateway.store.clone(), http: OnceCell::new() });
    let (mut batches, mut busy) = (JoinSet::new(), Vec::<TenantId>::new());
    let mut ticks = crate::every(POLL_INTERVAL);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Some(Ok(done)) = batches.join_next() => busy.retain(|tenant| *tenant != done),
        }
        let due = gateway.store.tenants_with_due_webhooks(&busy, MAX_TENANTS_AT_ONCE - busy.len()).await;
        let due = due.inspect_err(|error| tracing::warn!(%error, "cannot read the webhook outbox"));
        for (tenant, settings) in due.unwrap_or_default() {
            busy.push(tenant.clone());
            batches.spawn(courier.clone().batch(tenant, settings));
        }
    }
}

struct Courier {
    store: Store,
    /// Built on first use, since loading the system's certificates would slow every start.
    http: OnceCell<reqwest::Client>,
}

impl Courier {
    async fn batch(self: Arc<Self>, tenant: TenantId, settings: Option<WebhookSettings>) -> TenantId {
        let delivered = async {
            let claimed = self.store.claim_webhooks(&tenant, DELIVERIES_PER_BATCH, CLAIM).await?;
            let attempts = claimed.iter().map(|delivery| self.attempt(&tenant, settings.as_ref(), delivery));
            self.store.settle_webhooks(&futures::future::join_all(attempts).await).await
        };
        if let Err(error) = delivered.await {
            tracing::warn!(%tenant, %error, "cannot update the webhook outbox");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        tenant
    }

    /// The delivery's id, with the wait before its next attempt if there is to be one.
    async fn attempt(
        &self,
        tenant: &TenantId,
        settings: Option<&WebhookSettings>,
        delivery: &Delivery,
    ) -> (Uuid, Option<Duration>) {
        let Some(settings) = settings else { return (delivery.id, None) };
        let Err(cause) = self.post(settings, delivery).await else {
            metrics::webhook_attempt("delivered");
            return (delivery.id, None);
        };
        let delay = RETRY_DELAYS_S.get(delivery.failures).map(|seconds| Duration::from_secs(*seconds));
        let outcome = if delay.is_some() { "retried" } else { "abandoned" };
        metrics::webhook_attempt(outcome);
        tracing::warn!(%tenant, id = %delivery.id, cause, outcome, "a webhook was not delivered");
        (delivery.id, delay.map(|delay| delay.mul_f64(rand::random_range(0.9..1.1))))
    }

    async fn post(&self, settings: &WebhookSettings, delivery: &Delivery) -> Result<(), String> {
        // The URL may hold a key in its query.
        let describe = |error: reqwest::Error| format!("{:#}", anyhow::Error::from(error.without_url()));
        let build =
            async || reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
        let http = self.http.get_or_try_init(build).await.map_err(describe)?;
        let (id, timestamp) = (format!("msg_{}", delivery.id.simple()), now() / 1000);
        let signatures = sign(&signing_keys(&settings.secret_ref)?, &id, timestamp, &delivery.body);
        let request = (http.post(&settings.url))
            .header("content-type", "application/json")
            .header("user-agent", concat!("goalpost/", env!("CARGO_PKG_VERSION")))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures);
        let status = request.body(delivery.body.clone()).send().await.map_err(describe)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("the endpoint answered {status}")) }
    }
}

pub fn signing_keys(secret_ref: &str) -> Result<Vec<hmac::Key>, String> {
    secret::read(secret_ref)?.split_whitespace().map(signing_key).collect()
}

fn signing_key(secret: &str) -> Result<hmac::Key, String> {
    match STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)) {
        Ok(bytes) if bytes.len() >= MIN_SECRET_BYTES => Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes)),
        _ => Err(format!(
            "a secret is `whsec_` and at least {MIN_SECRET_BYTES} bytes in base64; make one with \
             `echo whsec_$(openssl rand -base64 32)`"
        )),
    }
}

/// One signature for each key, so that a secret can be replaced without a gap.
fn sign(keys: &[hmac::Key], id: &str, timestamp: u64, body: &str) -> String {
    let content = format!("{id}.{timestamp}.{body}");
    let signature = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, content.as_bytes())));
    keys.iter().map(signature).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_matches_the_standards_example() {
        let key = signing_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signature = sign(&[key], "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}

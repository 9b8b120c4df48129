//! Passes calls on to a real provider, and never lets them cost more than a cap.

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::http::{JSON, Pool, bearer};

const MAX_CALLS_AT_ONCE: usize = 10_000;
/// Assumed of a request that sets no cap on its answer.
const MAX_OUTPUT_TOKENS: u64 = 128_000;

/// An OpenAI-compatible provider. It has no `Debug`, so that its key cannot slip into a log.
#[derive(Clone)]
pub struct ProviderSettings {
    pub url: String,
    pub model: String,
    pub key: Option<String>,
    pub input_usd_per_mtok: f64,
    pub output_usd_per_mtok: f64,
    pub max_spend_usd: f64,
}

pub struct Provider {
    pub settings: ProviderSettings,
    pool: Pool,
    authorization: Option<HeaderValue>,
    spend: Mutex<Spend>,
}

#[derive(Default)]
struct Spend {
    settled: f64,
    /// The most that the calls in flight can cost.
    reserved: f64,
}

#[derive(Deserialize)]
struct OutputCap {
    max_completion_tokens: Option<u64>,
    max_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Completion {
    usage: Tokens,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Tokens {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl Provider {
    pub fn new(settings: ProviderSettings) -> anyhow::Result<Self> {
        Ok(Self {
            pool: Pool::new(std::slice::from_ref(&settings.url), MAX_CALLS_AT_ONCE).context("the provider's URL")?,
            authorization: settings.key.as_deref().map(bearer).transpose()?,
            spend: Mutex::default(),
            settings,
        })
    }

    /// What was spent. A call whose cost is unknown counts at the most that it can have cost.
    pub fn spent_usd(&self) -> f64 {
        let spend = self.spend.lock();
        spend.settled + spend.reserved
    }

    /// Sets aside the most that a call can cost, unless that could pass the cap. A token is at least a byte.
    pub fn reserve(&self, body: &[u8]) -> Option<f64> {
        let cap =
            serde_json::from_slice(body).ok().and_then(|cap: OutputCap| cap.max_completion_tokens.or(cap.max_tokens));
        let worst = Tokens { prompt_tokens: body.len() as u64, completion_tokens: cap.unwrap_or(MAX_OUTPUT_TOKENS) };
        let (cost, mut spend) = (self.cost(worst), self.spend.lock());
        (spend.settled + spend.reserved + cost <= self.settings.max_spend_usd).then(|| {
            spend.reserved += cost;
            cost
        })
    }

    /// Makes a call for which `reserved` was set aside.
    pub async fn call(&self, body: Bytes, reserved: f64) -> anyhow::Result<(Response<Bytes>, Tokens)> {
        let mut request = Request::post(format!("{}/chat/completions", self.pool.prefix)).body(body.into())?;
        request.headers_mut().insert(header::CONTENT_TYPE, JSON);
        request.headers_mut().extend(self.authorization.clone().map(|value| (header::AUTHORIZATION, value)));
        let response = self.pool.send(request).await?;
        let tokens = if response.status().is_client_error() {
            Some(Tokens::default())
        } else {
            serde_json::from_slice(response.body()).ok().map(|completion: Completion| completion.usage)
        };
        if let Some(tokens) = tokens {
            let mut spend = self.spend.lock();
            spend.reserved -= reserved;
            spend.settled += self.cost(tokens);
        }
        Ok((response, tokens.unwrap_or_default()))
    }

    fn cost(&self, tokens: Tokens) -> f64 {
        let input = tokens.prompt_tokens as f64 * self.settings.input_usd_per_mtok;
        (input + tokens.completion_tokens as f64 * self.settings.output_usd_per_mtok) / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_in_flight_count_against_the_cap_at_their_worst() {
        let provider = Provider::new(ProviderSettings {
            url: "http://127.0.0.1:1/v1".into(),
            model: "m".into(),
            key: None,
            input_usd_per_mtok: 1.0,
            output_usd_per_mtok: 100.0,
            max_spend_usd: 0.35,
        });
        let provider = provider.unwrap();
        assert_eq!(provider.reserve(b"{}"), None);
        assert_eq!((0..10).filter_map(|_| provider.reserve(br#"{"max_tokens":1000}"#)).count(), 3);
    }
}

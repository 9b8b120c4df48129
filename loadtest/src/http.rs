//! The generator's HTTP connections. They never go through a proxy, which would be measured too.

use anyhow::Context;
use bytes::Bytes;
use goalpost_http::Origin;
pub use goalpost_http::Outgoing;
use http::{HeaderValue, Response};
use tokio::sync::Semaphore;
use url::Url;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Pool {
    connections: goalpost_http::Pool,
    permits: Semaphore,
    /// The first URL's path, with which every request's path starts.
    pub prefix: String,
}

impl Pool {
    pub fn new(urls: &[String], max_connections: usize) -> anyhow::Result<Self> {
        let urls: Vec<Url> = urls.iter().map(|url| url.parse()).collect::<Result<_, _>>().context("bad URL")?;
        let (first, others) = urls.split_first().context("no URL to load")?;
        let others: Vec<Origin> = others.iter().map(|url| Origin::new(url, None)).collect::<Result<_, _>>()?;
        Ok(Self {
            connections: goalpost_http::Pool::new(Origin::new(first, None)?, others),
            permits: Semaphore::new(max_connections),
            prefix: first.path().trim_end_matches('/').to_owned(),
        })
    }

    pub async fn send(&self, request: Outgoing) -> anyhow::Result<Response<Bytes>> {
        let _permit = self.permits.acquire().await?;
        Ok(self.connections.send(request, usize::MAX).await?.map(Option::unwrap_or_default))
    }
}

/// An `Authorization` header that stays out of debug output.
pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    let mut value: HeaderValue = format!("Bearer {token}").parse().context("the token cannot be sent in a header")?;
    value.set_sensitive(true);
    Ok(value)
}

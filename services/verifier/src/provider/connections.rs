//! Connections to providers, and the key that goes with a request.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use goalpost_http::{Error, Origin, Outgoing, Pool, Proxies};
use http::Response;
use parking_lot::Mutex;
use url::{Host, Url};

const MAX_RESPONSE_BYTES: usize = 2 << 20;

/// An API key. It cannot be printed.
#[derive(Clone, PartialEq)]
pub struct Key(String);

impl Key {
    pub(super) fn expose(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Key {
    type Err = Infallible;

    fn from_str(key: &str) -> Result<Self, Infallible> {
        Ok(Self(key.trim().to_owned()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[key]")
    }
}

/// One pool for each server, shared by every provider of a process.
pub struct Connections {
    pub(super) timeout: Duration,
    proxies: Proxies,
    pools: Mutex<HashMap<url::Origin, Weak<Pool>>>,
}

impl Connections {
    /// `timeout` bounds a whole call.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, proxies: Proxies::from_env(), pools: Mutex::default() }
    }

    pub(super) fn pool(&self, url: &Url) -> anyhow::Result<Arc<Pool>> {
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(&url.origin()).and_then(Weak::upgrade) {
            return Ok(pool);
        }
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let pool = Arc::new(Pool::new(Origin::new(url, (!is_loopback).then_some(&self.proxies))?, []));
        pools.retain(|_, pool| pool.strong_count() > 0);
        pools.insert(url.origin(), Arc::downgrade(&pool));
        Ok(pool)
    }
}

/// The answer has no body if that is larger than any completion. An error says what went wrong, and names no URL.
pub(super) async fn send(pool: &Pool, request: Outgoing, timeout: Duration) -> Result<Response<Option<Bytes>>, String> {
    match tokio::time::timeout(timeout, pool.send(request, MAX_RESPONSE_BYTES)).await {
        Ok(Ok(response)) => Ok(response),
        Ok(Err(Error::Connect(_, why))) => Err(format!("cannot be reached: {}", why.root_cause())),
        Ok(Err(Error::Broke(why))) => Err(format!("broke off its answer: {}", why.root_cause())),
        Err(_) => Err("did not answer in time".to_owned()),
    }
}

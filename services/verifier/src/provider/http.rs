//! Connections to providers, and the key that goes with a request.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use reqwest::{Client, Response, Url};
use url::Host;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Below the idle timeouts of common load balancers, so that a call seldom meets a closed connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const MAX_RESPONSE_BYTES: usize = 2 << 20;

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

/// Connection pools, shared by every provider of a process.
pub struct Connections {
    timeout: Duration,
    clients: Mutex<HashMap<Route, Client>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    tls: bool,
    loopback: bool,
}

impl Connections {
    /// `timeout` bounds a whole call.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, clients: Mutex::default() }
    }

    pub(super) fn client(&self, url: &Url) -> anyhow::Result<Client> {
        let loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let route = Route { tls: url.scheme() == "https", loopback };
        Ok(match self.clients.lock().entry(route) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.build(route)?).clone(),
        })
    }

    fn build(&self, route: Route) -> anyhow::Result<Client> {
        // An error only says that it was installed before.
        #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("goalpost/", env!("CARGO_PKG_VERSION")))
            // A redirect would take the key and the evidence to an address that no admin chose.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // HTTP/2 would put all calls on one connection, behind the server's limit on its streams.
            .http1_only()
            .timeout(self.timeout)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if !route.tls {
            builder = builder.tls_certs_only([]);
        }
        if route.loopback {
            builder = builder.no_proxy();
        }
        builder.build().context("cannot set up HTTPS; are the system's CA certificates installed?")
    }
}

/// The body, or `None` if it is larger than any answer.
pub(super) async fn read_bounded(response: &mut Response) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// What went wrong, without the URL, whose query may hold a secret.
pub(super) fn explain(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "did not answer in time".to_owned();
    }
    let what = if error.is_connect() { "cannot be reached" } else { "broke off its answer" };
    format!("{what}: {}", anyhow::Error::from(error.without_url()).root_cause())
}

//! Sending one request until it has an answer.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{Problem, TenantId};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::error::root_cause;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the longest poll, and than the pause between a stream's keep-alives.
const READ_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
const BOUNDED_RETRIES: usize = 5;

/// How long to keep sending a request that fails for a passing reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    /// One attempt.
    None,
    /// A few seconds, or as long as `Retry-After` asks five times over.
    Bounded,
    /// Until there is an answer or the future is dropped. For hosts, which must not lose an event.
    Endless,
}

type Observer = Arc<dyn Fn(&Error) + Send + Sync>;

/// One deployment, seen with one token. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Arc<str>,
    tenant: Option<TenantId>,
    patience: Patience,
    on_retry: Observer,
}

/// A failed attempt, and how long the server asked us to wait.
struct Failure {
    error: Error,
    retry_after: Option<Duration>,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let base = parse_base(url)?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| Error::Setup("the token holds a character that no token has".into()))?;
        bearer.set_sensitive(true);
        // An error only says that the provider was installed before.
        #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(header::AUTHORIZATION, bearer)]))
            .user_agent(concat!("goalpost/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if base.scheme() == "http" {
            // Reading the system's roots is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.build().map_err(|error| Error::Setup(root_cause(&error)))?,
            base: base.as_str().trim_end_matches('/').into(),
            tenant: None,
            patience: Patience::Bounded,
            on_retry: Arc::new(|_| {}),
        })
    }

    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    /// Names the tenant whose data the admin's token reads. Any other token names its own.
    pub fn reading(self, tenant: Option<TenantId>) -> Self {
        Self { tenant, ..self }
    }

    pub(crate) fn tenant_read(&self) -> Option<&TenantId> {
        self.tenant.as_ref()
    }

    /// Calls `observer` with each failure that is about to be retried.
    pub fn on_retry(self, observer: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_retry: Arc::new(observer), ..self }
    }

    /// The deployment's address, without a final slash.
    pub fn url(&self) -> &str {
        &self.base
    }

    /// Succeeds when the deployment is able to commit.
    pub async fn ready(&self) -> Result<()> {
        self.bytes(self.get("/readyz")).await.map(drop)
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.base)).query(&[("tenant", &self.tenant)])
    }

    /// A write with a key of its own, which every retry repeats.
    pub(crate) fn write(&self, method: Method, path: &str, body: &(impl Serialize + ?Sized)) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        request.header("idempotency-key", uuid::Uuid::new_v4().to_string()).json(body)
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.bytes(self.write(Method::DELETE, path, &serde_json::Map::new())).await.map(drop)
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.decode(&self.bytes(request).await?)
    }

    pub(crate) async fn text(&self, request: RequestBuilder) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(request).await?).into_owned())
    }

    async fn bytes(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        self.retry(|| async {
            let body = self.attempt(&request).await?.bytes().await.map_err(|error| self.lost(&error))?;
            Ok(body.into())
        })
        .await
    }

    /// The answer's head, for a body that is read as it arrives.
    pub(crate) async fn open(&self, request: RequestBuilder) -> Result<Response> {
        self.retry(|| self.attempt(&request)).await
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.garbled(root_cause(&error)))
    }

    pub(crate) fn garbled(&self, cause: String) -> Error {
        Error::Garbled { url: self.base.to_string(), cause }
    }

    async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, Failure>>,
    {
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY).with_jitter();
        let backoff = match self.patience {
            Patience::None => backoff.with_max_times(0),
            Patience::Bounded => backoff.with_max_times(BOUNDED_RETRIES),
            Patience::Endless => backoff.without_max_times(),
        };
        attempt
            .retry(backoff)
            .when(|failure| failure.error.is_transient())
            .adjust(|failure, delay| delay.map(|delay| delay.max(failure.retry_after.unwrap_or_default())))
            .notify(|failure, _| (self.on_retry)(&failure.error))
            .await
            .map_err(|failure| failure.error)
    }

    async fn attempt(&self, request: &RequestBuilder) -> std::result::Result<Response, Failure> {
        let Some(request) = request.try_clone() else {
            return Err(Failure { error: Error::Setup("the request cannot be encoded".into()), retry_after: None });
        };
        let response = request.send().await.map_err(|error| self.lost(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = retry_after(response.headers());
        let body = response.bytes().await.map_err(|error| self.lost(&error))?;
        let problem = serde_json::from_slice(&body).unwrap_or_else(|_| {
            let text = one_line(&String::from_utf8_lossy(&body), 200);
            Problem::new(status.as_u16(), "http_error", format!("{} answered {status} {text}", self.base).trim_end())
        });
        Err(Failure { error: Error::Refused(problem), retry_after })
    }

    fn lost(&self, error: &reqwest::Error) -> Failure {
        Failure { error: Error::OutOfReach { url: self.base.to_string(), cause: root_cause(error) }, retry_after: None }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}

/// The message never quotes the address, which may hold a secret.
fn parse_base(url: &str) -> Result<Url> {
    let refuse = |cause: &str| Error::Setup(format!("goalpost's address {cause}; write it as http://127.0.0.1:7420"));
    let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| refuse("is not an http or https URL"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(refuse("must hold no user, password, query or fragment"));
    }
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

//! How a server is reached: with or without TLS, directly or through a proxy.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::uri::{Parts, Scheme};
use http::{HeaderValue, Uri, header};
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use tower_service::Service;
use url::{Position, Url};

use crate::{Outgoing, Proxies};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Probes keep a long call's connection open through NAT, and find a peer that is gone.
const PROBE_EVERY: Duration = Duration::from_secs(15);
const MAX_LOST_PROBES: u32 = 3;

pub(crate) type Sender = SendRequest<Full<Bytes>>;

/// A scheme, a host and a port.
pub struct Origin {
    uri: Uri,
    host: HeaderValue,
    proxy: Option<Intercept>,
    tls: Arc<ClientConfig>,
}

impl Origin {
    pub fn new(url: &Url, proxies: Option<&Proxies>) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "a URL must start with http:// or https://");
        let uri: Uri = url.origin().ascii_serialization().parse().context("the URL's host is not valid")?;
        let proxy = proxies.and_then(|proxies| proxies.intercept(&uri));
        let needs_trust = is_https(&uri) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        let tls = if needs_trust { trust_the_system()? } else { trust_nobody()? };
        Ok(Self { uri, host: url[Position::BeforeHost..Position::AfterPort].parse()?, proxy, tls })
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.uri
    }

    /// Completes a request that names only a path.
    pub(crate) fn address(&self, request: &mut Outgoing) {
        request.headers_mut().insert(header::HOST, self.host.clone());
        // A proxy passes plain requests on, and must be told where to. Others go through a tunnel.
        let Some(proxy) = self.proxy.as_ref().filter(|_| !is_https(&self.uri)) else { return };
        if let Some(credentials) = proxy.basic_auth() {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        let mut whole = Parts::from(self.uri.clone());
        whole.path_and_query = request.uri().path_and_query().cloned().or(whole.path_and_query);
        *request.uri_mut() = Uri::from_parts(whole).expect("it has all three parts");
    }

    pub(crate) async fn connect(&self) -> Result<Sender> {
        let direct = HttpsConnector::from((tcp(), self.tls.clone()));
        let connecting = async {
            match &self.proxy {
                None => speak_http(direct, &self.uri).await,
                Some(proxy) if !is_https(&self.uri) => speak_http(direct, proxy.uri()).await,
                Some(proxy) => {
                    let tunnel = Tunnel::new(proxy.uri().clone(), direct);
                    let tunnel = proxy.basic_auth().into_iter().cloned().fold(tunnel, Tunnel::with_auth);
                    speak_http(HttpsConnector::from((tunnel, self.tls.clone())), &self.uri).await
                }
            }
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        connected.ok().with_context(|| format!("no connection within {CONNECT_TIMEOUT:?}"))?
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Shared out among a name's addresses, so that one that is silent leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(PROBE_EVERY));
    tcp.set_keepalive_interval(Some(PROBE_EVERY));
    tcp.set_keepalive_retries(Some(MAX_LOST_PROBES));
    tcp
}

async fn speak_http<C>(mut connector: C, to: &Uri) -> Result<Sender>
where
    C: Service<Uri, Error = Box<dyn std::error::Error + Send + Sync>, Response: Read + Write + Send + Unpin + 'static>,
{
    std::future::poll_fn(|context| connector.poll_ready(context)).await.map_err(anyhow::Error::from_boxed)?;
    let stream = connector.call(to.clone()).await.map_err(anyhow::Error::from_boxed)?;
    let (sender, connection) = Builder::new().handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// The system's certificates are read once.
fn trust_the_system() -> Result<Arc<ClientConfig>> {
    static SYSTEM: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    if let Some(config) = SYSTEM.get() {
        return Ok(config.clone());
    }
    let trusting = tls()?.with_platform_verifier();
    let trusting = trusting.context("cannot set up HTTPS; are the system's CA certificates installed?")?;
    let mut config = trusting.with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(SYSTEM.get_or_init(|| config.into()).clone())
}

/// Plain HTTP works on a system without certificates.
fn trust_nobody() -> Result<Arc<ClientConfig>> {
    Ok(tls()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth().into())
}

fn tls() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?)
}

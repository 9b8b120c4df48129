//! Kept-alive HTTP/1.1 connections with as little as possible above them, since the generator shares the cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

pub type Outgoing = Request<Full<Bytes>>;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

struct Origin {
    host: String,
    port: u16,
    authority: HeaderValue,
    tls: Option<TlsConnector>,
}

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    authority: HeaderValue,
}

/// Opens connections to interchangeable servers in turn, as a load balancer would, and reuses them.
pub struct Pool {
    origins: Vec<Origin>,
    opened: AtomicUsize,
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
    /// The first URL's path, with which every request's path starts.
    pub prefix: String,
}

impl Pool {
    pub fn new(urls: &[String], max_connections: usize) -> anyhow::Result<Self> {
        let urls: Vec<Url> = urls.iter().map(|url| url.parse()).collect::<Result<_, _>>().context("bad URL")?;
        Ok(Self {
            prefix: urls.first().context("no URL to load")?.path().trim_end_matches('/').to_owned(),
            origins: urls.iter().map(Origin::new).collect::<Result<_, _>>()?,
            opened: AtomicUsize::new(0),
            idle: Mutex::default(),
            permits: Semaphore::new(max_connections),
        })
    }

    pub async fn send(&self, mut request: Outgoing) -> anyhow::Result<Response<Bytes>> {
        let _permit = self.permits.acquire().await?;
        let mut connection = self.ready_connection().await?;
        request.headers_mut().insert(header::HOST, connection.authority.clone());
        let (head, body) = connection.sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.idle.lock().push(connection);
        Ok(Response::from_parts(head, body))
    }

    async fn ready_connection(&self) -> anyhow::Result<Connection> {
        loop {
            let Some(mut connection) = self.idle.lock().pop() else { break };
            if connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let origin = &self.origins[self.opened.fetch_add(1, Ordering::Relaxed) % self.origins.len()];
        // Boxed, so that the state of a TLS handshake does not swell the future of every request.
        Box::pin(origin.connect()).await.with_context(|| format!("cannot connect to {}:{}", origin.host, origin.port))
    }
}

impl Origin {
    fn new(url: &Url) -> anyhow::Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "a URL must start with http:// or https://");
        Ok(Self {
            host: url[Position::BeforeHost..Position::AfterHost].trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().expect("both schemes have one"),
            authority: url[Position::BeforeHost..Position::AfterPort].parse()?,
            tls: (url.scheme() == "https").then(trust_the_system),
        })
    }

    async fn connect(&self) -> anyhow::Result<Connection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        let sender = match &self.tls {
            Some(tls) => speak_http(tls.connect(self.host.clone().try_into()?, stream).await?).await?,
            None => speak_http(stream).await?,
        };
        Ok(Connection { sender, authority: self.authority.clone() })
    }
}

fn trust_the_system() -> TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(deprecated, reason = "it takes the provider that the program installed")]
    let builder = rustls::ClientConfig::builder();
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
}

async fn speak_http<S>(stream: S) -> hyper::Result<SendRequest<Full<Bytes>>>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (sender, connection) = Builder::new().writev(false).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// An `Authorization` header that stays out of debug output.
pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    let mut value: HeaderValue = format!("Bearer {token}").parse().context("the token cannot be sent in a header")?;
    value.set_sensitive(true);
    Ok(value)
}

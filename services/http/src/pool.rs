//! Sends each request on a connection of its own, and keeps that for the next.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Origin;
use crate::origin::Sender;

/// Below the idle timeouts of common load balancers, so that a request seldom meets a closed connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_IDLE_EVERY: Duration = Duration::from_secs(2);
/// A connection is ready a moment after its answer, unless the server never read the whole request.
const READY_TIMEOUT: Duration = Duration::from_millis(100);

/// Its URI is a path, with or without a query.
pub type Outgoing = Request<Full<Bytes>>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent.
    #[error("cannot connect to {0}")]
    Connect(Uri, #[source] anyhow::Error),
    #[error("the connection broke")]
    Broke(#[source] anyhow::Error),
}

struct Connection {
    sender: Sender,
    origin: usize,
}

/// Oldest first, with the time since which each has waited.
type Idle = Mutex<Vec<(Connection, Instant)>>;

/// Opens connections to interchangeable servers in turn, as a load balancer would.
pub struct Pool {
    origins: Vec<Origin>,
    opened: AtomicUsize,
    idle: Arc<Idle>,
}

impl Pool {
    pub fn new(first: Origin, others: impl IntoIterator<Item = Origin>) -> Self {
        Self { origins: [first].into_iter().chain(others).collect(), opened: AtomicUsize::new(0), idle: Arc::default() }
    }

    /// The answer has no body if that is longer than `max_bytes`. Dropping the future closes its connection.
    pub async fn send(&self, request: Outgoing, max_bytes: usize) -> Result<Response<Option<Bytes>>, Error> {
        let (connection, response) = self.begin(request).await?;
        let (head, body) = response.into_parts();
        let body = match Limited::new(body, max_bytes).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Ok(Response::from_parts(head, None)),
            Err(error) => return Err(Error::Broke(anyhow::Error::from_boxed(error))),
        };
        self.idle.lock().push((connection, Instant::now()));
        Ok(Response::from_parts(head, Some(body)))
    }

    async fn begin(&self, mut request: Outgoing) -> Result<(Connection, Response<Incoming>), Error> {
        loop {
            let (mut connection, is_reused) = match self.reuse().await {
                Some(connection) => (connection, true),
                // Boxed, so that the state of a TLS handshake does not swell the future of every request.
                None => (Box::pin(self.open()).await?, false),
            };
            self.origins[connection.origin].address(&mut request);
            match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((connection, response)),
                // The request comes back only if none of it was written.
                Err(mut failure) => match failure.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => return Err(Error::Broke(failure.into_error().into())),
                },
            }
        }
    }

    async fn reuse(&self) -> Option<Connection> {
        loop {
            let (mut connection, _) = self.idle.lock().pop()?;
            let sender = &mut connection.sender;
            if sender.is_ready() || matches!(tokio::time::timeout(READY_TIMEOUT, sender.ready()).await, Ok(Ok(()))) {
                return Some(connection);
            }
        }
    }

    async fn open(&self) -> Result<Connection, Error> {
        let earlier = self.opened.fetch_add(1, Ordering::Relaxed);
        if earlier == 0 {
            tokio::spawn(close_idle(Arc::downgrade(&self.idle)));
        }
        let origin = earlier % self.origins.len();
        let sender = self.origins[origin].connect().await;
        Ok(Connection {
            sender: sender.map_err(|why| Error::Connect(self.origins[origin].uri().clone(), why))?,
            origin,
        })
    }
}

/// Ends with the pool.
async fn close_idle(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(CLOSE_IDLE_EVERY).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock().retain(|(connection, since)| since.elapsed() < IDLE_TIMEOUT && !connection.sender.is_closed());
    }
}

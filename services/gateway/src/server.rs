//! Accepts connections, and lets them finish when the gateway stops.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Config;

/// How long a connection may take over its next request's headers, idle time included. It is longer than the time for
/// which common clients and proxies keep an idle connection, so that they close first.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may leave an answer unread, or be gone without a word.
const PEER_TIMEOUT: Duration = Duration::from_secs(60);
const BACKLOG: i32 = 4096;
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// Longer than a write waits for its driver.
const FINISH_TIMEOUT: Duration = goalpost_bus::PATIENCE.saturating_add(Duration::from_secs(5));

pub async fn serve(mut listener: TcpListener, router: Router, config: &Config, stop: &CancellationToken) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    // Answers are small, so copying one is cheaper than a vectored write.
    http.writev(false);
    // Listening again only lengthens the queue. A short one makes a crowd of returning hosts wait seconds.
    SockRef::from(&listener).listen(BACKLOG).ok();
    let places = Arc::new(Semaphore::new(config.max_connections as usize));
    let open = GracefulShutdown::new();
    let accept = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            if let Err(error) = tune(&stream) {
                tracing::debug!(%error, "a connection ended before it was set up");
                continue;
            }
            let service = TowerToHyperService::new(router.clone());
            let connection = open.watch(http.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move {
                if let Err(error) = connection.await {
                    tracing::debug!(%error, "a connection broke");
                }
                drop(place);
            });
        }
    };
    // Answers say `Connection: close` meanwhile, so busy clients leave before their connection is cut.
    let drained = async {
        stop.cancelled().await;
        tokio::time::sleep(Duration::from_millis(config.drain_ms)).await;
    };
    tokio::select! {
        () = accept => {}
        () = drained => {}
    }
    drop(listener);
    if tokio::time::timeout(FINISH_TIMEOUT, open.shutdown()).await.is_err() {
        tracing::warn!("stopping with requests unfinished");
    }
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(PEER_TIMEOUT))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PEER_TIMEOUT))?;
    stream.set_nodelay(true)
}

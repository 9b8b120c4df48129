//! The pool against servers and proxies that are scripted byte by byte.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use goalpost_http::{Error, Origin, Pool, Proxies};
use http::{Request, Response};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

type Peer = BufReader<TcpStream>;
type Call = JoinHandle<Result<Response<Option<Bytes>>, Error>>;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn pool(url: &str, proxies: Option<&Proxies>) -> Arc<Pool> {
    Pool::new(Origin::new(&url.parse().unwrap(), proxies).unwrap(), []).into()
}

fn call(pool: &Arc<Pool>) -> Call {
    let pool = pool.clone();
    tokio::spawn(async move { pool.send(Request::get("/a?b").body(Default::default()).unwrap(), 4).await })
}

async fn accept(listener: &TcpListener) -> Peer {
    BufReader::new(listener.accept().await.unwrap().0)
}

/// Returns the head of the request that was answered, in lower case.
async fn answer(peer: &mut Peer, response: &str) -> String {
    let mut head = String::new();
    while peer.read_line(&mut head).await.unwrap() > 2 {}
    peer.write_all(response.as_bytes()).await.unwrap();
    head.to_lowercase()
}

async fn body(call: Call) -> Option<Bytes> {
    call.await.unwrap().unwrap().into_body()
}

async fn is_closed(peer: &mut Peer) -> bool {
    peer.read_u8().await.is_err()
}

#[tokio::test]
async fn a_connection_is_used_again_until_either_side_closes_it() {
    let (server, address) = listen().await;
    let pool = pool(&format!("http://{address}"), None);
    let (first, mut peer) = (call(&pool), accept(&server).await);
    assert_eq!(answer(&mut peer, OK).await, format!("get /a?b http/1.1\r\nhost: {address}\r\n\r\n"));
    assert_eq!(body(first).await.unwrap(), "ok");

    let second = call(&pool);
    answer(&mut peer, OK).await;
    assert_eq!(body(second).await.unwrap(), "ok");
    peer.shutdown().await.unwrap();
    assert!(is_closed(&mut peer).await);

    let (third, mut peer) = (call(&pool), accept(&server).await);
    answer(&mut peer, OK).await;
    assert_eq!(body(third).await.unwrap(), "ok");
    tokio::time::pause();
    assert!(is_closed(&mut peer).await, "an idle connection is closed in the end");
}

#[tokio::test]
async fn a_request_that_was_written_is_never_sent_again() {
    let (server, address) = listen().await;
    let pool = pool(&format!("http://{address}"), None);
    let (first, mut peer) = (call(&pool), accept(&server).await);
    answer(&mut peer, OK).await;
    body(first).await;
    let second = call(&pool);
    answer(&mut peer, "").await;
    drop(peer);
    assert!(matches!(second.await.unwrap(), Err(Error::Broke(_))));
}

#[tokio::test]
async fn a_long_answer_and_a_call_that_is_given_up_close_their_connections() {
    let (server, address) = listen().await;
    let pool = pool(&format!("http://{address}"), None);
    let (long, mut peer) = (call(&pool), accept(&server).await);
    answer(&mut peer, "HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n12345").await;
    assert_eq!(body(long).await, None);
    assert!(is_closed(&mut peer).await);

    let (given_up, mut peer) = (call(&pool), accept(&server).await);
    answer(&mut peer, "").await;
    given_up.abort();
    assert!(is_closed(&mut peer).await);
}

#[tokio::test]
async fn a_proxy_passes_plain_requests_on_and_tunnels_the_others() {
    let ((proxy, address), (_server, behind)) = (listen().await, listen().await);
    let proxies = Proxies::builder().all(format!("http://a:b@{address}")).build_strict().unwrap();
    let credentials = "proxy-authorization: basic ytpi\r\n";

    let (plain, mut peer) = (call(&pool(&format!("http://{behind}"), Some(&proxies))), accept(&proxy).await);
    let head = answer(&mut peer, OK).await;
    assert!(head.starts_with(&format!("get http://{behind}/a?b ")) && head.contains(credentials), "{head}");
    assert_eq!(body(plain).await.unwrap(), "ok");

    let (secret, mut peer) = (call(&pool(&format!("https://{behind}"), Some(&proxies))), accept(&proxy).await);
    let head = answer(&mut peer, "HTTP/1.1 200 OK\r\n\r\n").await;
    assert!(head.starts_with(&format!("connect {behind} ")) && head.contains(credentials), "{head}");
    assert_eq!(peer.read_u8().await.unwrap(), 0x16, "a TLS handshake begins");
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(16)).await;
    assert!(matches!(secret.await.unwrap(), Err(Error::Connect(..))), "a handshake has a time limit");
}

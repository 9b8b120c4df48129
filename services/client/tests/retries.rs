//! Lost answers and refusals, from a server that plays a script.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use goalpost_client::{Client, Error, Patience, Session};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const BUSY: &str = "HTTP/1.0 503 Busy\r\nretry-after: 0\r\n\r\n<p>a proxy's\npage</p>";

/// Gives each connection the next answer and closes it. The task returns the requests' heads.
async fn serve(answers: Vec<String>, patience: Patience) -> (Session, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&format!("http://{}/", listener.local_addr().unwrap()), "secret").unwrap();
    let server = tokio::spawn(async move {
        let mut heads = Vec::new();
        for answer in answers {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while !head.ends_with("\r\n\r\n") {
                stream.read_line(&mut head).await.unwrap();
            }
            let length = header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
            stream.read_exact(&mut vec![0; length]).await.unwrap();
            stream.write_all(answer.as_bytes()).await.unwrap();
            heads.push(head);
        }
        heads
    });
    (client.with_patience(patience).session("s".parse().unwrap()), server)
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

#[tokio::test]
async fn a_write_keeps_its_key_through_retries_and_the_next_has_another() {
    let done = "HTTP/1.0 200 OK\r\n\r\n{\"commands\": []}";
    let cut_short = "HTTP/1.0 200 OK\r\ncontent-length: 99\r\n\r\n{";
    let (session, server) = serve(["", BUSY, cut_short, done, done].map(String::from).into(), Patience::Bounded).await;
    for _ in 0..2 {
        session.send_events(&[], 0, Duration::ZERO).await.unwrap();
    }
    let heads = server.await.unwrap();
    let keys: Vec<_> = heads.iter().map(|head| header(head, "idempotency-key").unwrap()).collect();
    assert_eq!(keys[..4], [keys[0]; 4]);
    assert_ne!(keys[4], keys[0]);
}

#[tokio::test]
async fn a_refusal_is_final_and_differs_from_being_out_of_reach() {
    let stale = r#"{"status": 409, "code": "stale", "detail": "too\nlate"}"#;
    let (session, server) = serve(vec![format!("HTTP/1.0 409 No\r\n\r\n{stale}")], Patience::Endless).await;
    let refused = session.goal().await.unwrap_err();
    assert_eq!((refused.status(), refused.to_string()), (Some(409), "too late".into()));
    server.await.unwrap();

    let (session, _server) = serve(vec![String::new()], Patience::None).await;
    assert!(matches!(session.goal().await, Err(Error::OutOfReach { .. })));
}

#[tokio::test]
async fn bounded_patience_ends_with_the_last_answer_on_one_line() {
    let (session, _server) = serve(vec![BUSY.into(); 6], Patience::Bounded).await;
    let error = session.goal().await.unwrap_err().to_string();
    assert!(error.ends_with("answered 503 Service Unavailable <p>a proxy's page</p>"), "{error}");
}

#[tokio::test]
async fn a_broken_log_stream_goes_on_after_its_last_whole_entry() {
    let entry = |seq| {
        let data = format!(r#"{{"seq": {seq}, "at": "2027-01-01T00:00:00Z", "type": "t", "actor": "user"}}"#);
        format!("HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\nid: {seq}\ndata: {data}\n\nid: 99\ndata: {{")
    };
    let (session, server) = serve(vec![entry(4), entry(5)], Patience::Bounded).await;
    let seen: Vec<_> = session.follow_log(3).take(2).map_ok(|entry| entry.seq).try_collect().await.unwrap();
    assert_eq!(seen, [4, 5]);
    let heads = server.await.unwrap();
    assert_eq!(heads.iter().map(|head| header(head, "last-event-id")).collect::<Vec<_>>(), [Some("3"), Some("4")]);
}

#[test]
fn a_bad_address_is_refused_without_being_quoted() {
    for url in ["localhost:8080", "ftp://host", "http://user:hunter2@host", "http://host/?token=hunter2", ""] {
        let error = Client::new(url, "token").err().unwrap().to_string();
        assert!(error.contains("address") && !error.contains("hunter2"), "{error}");
    }
}

//! Real Postgres and NATS, and the locks on their folder.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use goalpost_local::{DataDir, Nats, Postgres};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls};

async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn text(client: &Client, query: &str) -> String {
    client.query_one(query, &[]).await.unwrap().get(0)
}

#[tokio::test]
async fn postgres_needs_its_password_and_keeps_commits_through_a_crash_in_a_private_folder() {
    let private = tempfile::Builder::new().prefix("it's $private ").tempdir().unwrap();
    std::fs::set_permissions(&private, Permissions::from_mode(0o700)).unwrap();
    let mut postgres = Postgres::new(&private.path().join("postgres")).unwrap();
    postgres.start().await.unwrap();

    let guess = connect(&format!("postgres://goalpost:guess@127.0.0.1:{}/postgres", postgres.port())).await;
    assert_eq!(guess.unwrap_err().code(), Some(&SqlState::INVALID_PASSWORD));
    let client = connect(&postgres.url()).await.unwrap();
    assert_eq!(text(&client, "SHOW listen_addresses").await, "127.0.0.1");
    assert_eq!(text(&client, "SHOW fsync").await, "on");
    client.batch_execute("CREATE TABLE kept AS SELECT 'Élan' AS word").await.unwrap();

    postgres.kill().await.unwrap();
    postgres.start().await.unwrap();
    assert_eq!(text(&connect(&postgres.url()).await.unwrap(), "SELECT lower(word) FROM kept").await, "élan");
    postgres.stop().await.unwrap();

    postgres.options.push("shared_buffers=plenty".into());
    let error = postgres.start().await.unwrap_err().to_string();
    assert!(error.contains("Postgres did not start") && error.contains("shared_buffers"), "{error}");
}

#[tokio::test]
async fn nats_keeps_its_port_and_refuses_a_client_without_the_password() {
    let folder = tempfile::tempdir().unwrap();
    let mut nats = Nats::new(folder.path()).unwrap();
    assert!(std::net::TcpListener::bind(("127.0.0.1", nats.port())).is_err(), "its port is kept until it starts");
    nats.start().await.unwrap();
    let mut stream = BufReader::new(tokio::net::TcpStream::connect(("127.0.0.1", nats.port())).await.unwrap());
    stream.write_all(b"CONNECT {}\r\nPING\r\n").await.unwrap();
    let mut lines = stream.lines();
    assert!(lines.next_line().await.unwrap().unwrap().starts_with("INFO"));
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "-ERR 'Authorization Violation'");
    nats.stop().await.unwrap();
}

#[tokio::test]
async fn a_folder_is_unused_only_when_its_last_user_has_left() {
    let folder = tempfile::tempdir().unwrap();
    let data_dir = DataDir::new(Some(folder.path())).unwrap();
    let (first, second) = (data_dir.join().await.unwrap(), data_dir.join().await.unwrap());
    drop(first);
    assert!(tokio::time::timeout(Duration::from_millis(200), data_dir.until_unused()).await.is_err());
    drop(second);
    data_dir.until_unused().await.unwrap();
}

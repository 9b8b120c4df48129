//! Runs NATS.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;

use crate::server::{Kind, Server, bare_command};
use crate::{files, find_nats};

pub type Nats = Server<NatsKind>;

pub struct NatsKind;

impl Kind for NatsKind {
    const NAME: &str = "NATS";
    const READY: &str = "Server is ready";

    fn url(port: u16, password: &str) -> String {
        format!("nats://goalpost:{password}@127.0.0.1:{port}")
    }

    async fn prepare(folder: &Path, port: u16, password: &str, options: &[String]) -> Result<Command> {
        let mut command = bare_command(find_nats()?);
        let config = folder.join("server.conf");
        let access = format!(
            "listen: \"127.0.0.1:{port}\"\nauthorization {{ user: goalpost, password: \"{password}\", timeout: 10 }}"
        );
        files::replace(&config, format!("{access}\n{}\n", options.join("\n")).as_bytes())?;
        command.arg("--config").arg(config).stdin(Stdio::null());
        // Left alone, Go spins on every core for work that one of them can do, and collects its small heap all the time.
        let threads = std::thread::available_parallelism()?.get().div_ceil(4);
        command.env("GOMAXPROCS", threads.to_string()).env("GOGC", "400");
        Ok(command)
    }
}

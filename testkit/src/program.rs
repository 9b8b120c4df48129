//! The programs that tests run.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use goalpost_local::{NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE, Process, find_nats, find_postgres, find_program};
use tokio::process::Command;

use crate::scratch::lifeline;
use crate::{ADMIN_TOKEN, PATIENCE};

/// The `goalpost` that cargo built for these tests.
pub fn binary() -> PathBuf {
    env::var_os("CARGO_BIN_EXE_goalpost").expect("only cargo's tests of the goalpost package have the binary").into()
}

/// A program that `./x tools` fetches, such as `opencode`.
pub fn tool(name: &str) -> PathBuf {
    find_program(name).unwrap_or_else(|| panic!("{name} is missing; `./x test` fetches what the tests need"))
}

/// `goalpost` with this home folder, none of the developer's settings, and the fetched tools on its `PATH`.
pub fn goalpost(home: &Path) -> Command {
    let tools = crate::repository().join(".tools/bin");
    let path = env::var_os("PATH").unwrap_or_default();
    let mut command = Command::new(binary());
    command
        .env_clear()
        .env("HOME", home)
        .env("PATH", env::join_paths([tools].into_iter().chain(env::split_paths(&path))).unwrap())
        .env(POSTGRES_BIN_VARIABLE, find_postgres(None).unwrap())
        .env(NATS_SERVER_VARIABLE, find_nats().unwrap())
        .current_dir(home)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub async fn outcome(command: &mut Command) -> Outcome {
    outcome_within(PATIENCE, command).await
}

/// Runs a command that does several slow things to its end.
pub async fn outcome_within(patience: std::time::Duration, command: &mut Command) -> Outcome {
    let output = tokio::time::timeout(patience, command.output()).await.expect("the command did not end").unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A plain HTTP client for loopback, for requests that `goalpost_client` would not make.
pub fn http() -> reqwest::Client {
    #[expect(deprecated, reason = "the provider that the binary uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}

/// A server's output. Its end is shown when a test fails.
pub(crate) struct Log(pub PathBuf);

impl Log {
    pub fn spawn(&self, command: &mut Command, settings: &[(String, String)]) -> Process {
        let file = File::options().create(true).append(true).open(&self.0).unwrap();
        command.env("GOALPOST_ADMIN_TOKEN", ADMIN_TOKEN).envs(settings.iter().map(|(name, value)| (name, value)));
        command.kill_on_drop(false).stdin(lifeline()).stdout(file.try_clone().unwrap()).stderr(file);
        Process::spawn(command).unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }

    pub fn expect_alive(&self, process: &mut Process) {
        if let Some(status) = process.exit_status().unwrap() {
            panic!("goalpost ended with {status}:\n{}", self.text());
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.0.display(), goalpost_schemas::text::clip(&self.text(), 8000));
        }
    }
}

pub(crate) fn owned(settings: &[(&str, &str)]) -> Vec<(String, String)> {
    settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

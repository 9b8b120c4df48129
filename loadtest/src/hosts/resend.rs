//! Sends a request until it has an answer, as a host must, and counts the attempts that failed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{StatusCode, header};
use parking_lot::Mutex;

use super::{Fault, FaultKind};
use crate::http::{Outgoing, Pool};

const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Resends {
    failed: AtomicU64,
    throttled: AtomicU64,
    last_cause: Mutex<String>,
}

impl Resends {
    /// How many requests failed, and how many got 429, since this was last asked.
    pub fn take(&self) -> (u64, u64) {
        (self.failed.swap(0, Ordering::Relaxed), self.throttled.swap(0, Ordering::Relaxed))
    }

    pub fn last_cause(&self) -> String {
        self.last_cause.lock().clone()
    }

    /// Notes a failed attempt, and waits until the next is due.
    pub async fn after(&self, cause: String, pause: Option<Duration>) {
        self.failed.fetch_add(1, Ordering::Relaxed);
        *self.last_cause.lock() = cause;
        tokio::time::sleep(pause.unwrap_or(PAUSE)).await;
    }

    /// The body of the first successful answer. The caller bounds the wait.
    pub async fn send(&self, pool: &Pool, request: impl Fn() -> Outgoing) -> Result<Bytes, Fault> {
        loop {
            let response = match pool.send(request()).await {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                Ok(response) => response,
                Err(error) => {
                    self.after(format!("{error:#}"), None).await;
                    continue;
                }
            };
            let seconds = response.headers().get(header::RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
            let pause = seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_PAUSE));
            let cause = format!("{}: {}", response.status(), String::from_utf8_lossy(response.body()));
            match response.status().as_u16() {
                429 => {
                    self.throttled.fetch_add(1, Ordering::Relaxed);
                    tokio::time::sleep(pause.unwrap_or(PAUSE)).await;
                }
                502..=504 => self.after(cause, pause).await,
                _ if response.status() == StatusCode::CONFLICT => return Err(FaultKind::Repeated.because(cause)),
                _ => return Err(FaultKind::Wrong.because(cause)),
            }
        }
    }
}

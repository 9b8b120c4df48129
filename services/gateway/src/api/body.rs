//! Reads request bodies within bounds on size, memory and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::http::{HeaderMap, header};
use goalpost_schemas::Problem;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Result;

/// A body up to this size never waits for memory: each connection can hold only one.
pub const SMALL_BODY_BYTES: usize = 32 * 1024;
/// A parsed value takes about 100 bytes however short its text, so a cap on bytes alone would not bound memory.
const MAX_JSON_VALUES: usize = 250_000;
const MEMORY_TIMEOUT: Duration = Duration::from_secs(10);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

/// A budget of bytes for bodies that are being read or worked on.
#[derive(Clone)]
pub struct BodyMemory(Arc<Semaphore>);

impl BodyMemory {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(Semaphore::new(bytes as usize)))
    }

    async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let reserved = timeout(MEMORY_TIMEOUT, self.0.clone().acquire_many_owned(bytes as u32)).await;
        let busy = || Problem::unavailable("too many large requests are in progress; send this one again");
        reserved.ok().and_then(Result::ok).ok_or_else(busy)
    }
}

/// A body that has been read. Its memory counts against the budgets until it is dropped.
#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    reserved: Vec<OwnedSemaphorePermit>,
}

impl Body {
    /// The bytes to parse, if that is safe. An empty body stands for `{}`.
    pub fn json(&self) -> Result<&[u8]> {
        if self.bytes.len() > MAX_JSON_VALUES && count_values(&self.bytes) > MAX_JSON_VALUES {
            return Err(Problem::too_large(format!("a body holds at most {MAX_JSON_VALUES} JSON values")));
        }
        Ok(if self.is_blank() { b"{}" } else { &self.bytes })
    }

    pub fn is_blank(&self) -> bool {
        self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii().is_empty()
    }
}

/// About how many keys and values the JSON holds. An object counts for more, since even a small one allocates a node.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut rest) = (0, json);
    while let [byte, tail @ ..] = rest {
        rest = tail;
        match byte {
            b',' | b':' | b'[' => count += 1,
            b'{' => count += 6,
            b'"' => rest = after_string(rest),
            _ => {}
        }
    }
    count
}

fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// A body that is still on the wire.
pub struct Incoming {
    body: axum::body::Body,
    /// False while the client waits for `100 Continue`, and once it has broken off or stalled.
    is_sending: bool,
}

impl Incoming {
    pub fn new(body: axum::body::Body, headers: &HeaderMap) -> Self {
        Self { body, is_sending: !headers.contains_key(header::EXPECT) }
    }

    pub async fn read(&mut self, max_bytes: usize, budgets: &[&BodyMemory], patience: Duration) -> Result<Body> {
        let declared = self.body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let mut body = Body::default();
        let mut chunk = axum::body::Bytes::new();
        let mut deadline = tokio::time::Instant::now() + patience;
        loop {
            let known = declared.unwrap_or(body.bytes.len() + chunk.len());
            if known > max_bytes {
                return Err(Problem::too_large(format!("this request's body may hold at most {max_bytes} bytes")));
            }
            if known > SMALL_BODY_BYTES && body.reserved.is_empty() {
                for budget in budgets {
                    body.reserved.push(budget.reserve(declared.unwrap_or(max_bytes)).await?);
                }
                deadline = tokio::time::Instant::now() + patience;
            }
            body.bytes.reserve(known - body.bytes.len());
            body.bytes.extend_from_slice(&chunk);
            match self.next_chunk(deadline).await? {
                Some(next) => chunk = next,
                None => return Ok(body),
            }
        }
    }

    async fn next_chunk(&mut self, deadline: tokio::time::Instant) -> Result<Option<axum::body::Bytes>> {
        self.is_sending = false;
        if self.body.is_end_stream() {
            return Ok(None);
        }
        let too_slow = |_| Problem::new(408, "body_timeout", "the body did not arrive in time");
        let broken = |error| Problem::new(400, "broken_body", format!("the body could not be read: {error}"));
        let frame = tokio::time::timeout_at(deadline, self.body.frame()).await.map_err(too_slow)?;
        let frame = frame.transpose().map_err(broken)?;
        self.is_sending = frame.is_some();
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

impl Drop for Incoming {
    /// Many clients read no answer until they have sent everything. Closing on them would hide why they were refused.
    fn drop(&mut self) {
        if self.is_sending && !self.body.is_end_stream() {
            let mut body = std::mem::take(&mut self.body);
            tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_inside_strings_is_not_counted() {
        assert_eq!(count_values(br#"["a,b\",[{:\\", 1, "unfinished,,\"#), 3);
    }
}

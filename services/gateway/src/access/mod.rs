//! Who is calling, answered from a cache that follows the database.

mod caller;
mod keeper;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
pub use caller::{Caller, Grant, LiveTenant};
use goalpost_schemas::{Hash, Problem, now};
use goalpost_store::Store;
pub use keeper::Keeper;
use keeper::Question;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::Config;
use crate::api::Result;

const MAX_CACHED_TOKENS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
const MAX_WAITING_QUESTIONS: usize = 4096;
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);
/// What was true longer ago than this is not relied on, so a gateway that is cut off honours no revoked token.
const MAX_STALENESS: Duration = Duration::from_millis(3500);
/// How often an open poll or stream asks whether its token still holds. With [`MAX_STALENESS`], under 5 s.
pub const RECHECK_INTERVAL: Duration = Duration::from_millis(1250);
/// Lets scanners for leaked secrets recognise a token.
const TOKEN_PREFIX: &str = "gp_";
const TOKEN_BYTES: usize = TOKEN_PREFIX.len() + 43;

pub fn new_token() -> String {
    TOKEN_PREFIX.to_owned() + &URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// A token has 256 random bits, so a fast hash is enough.
pub fn token_hash(token: &str) -> Hash {
    Hash::of([token])
}

struct Cache {
    grants: LruCache<Hash, Arc<Grant>>,
    /// Every change that was committed before this instant has been applied.
    current_at: Instant,
}

pub struct Access {
    admin: Option<Hash>,
    cache: Arc<Mutex<Cache>>,
    keeper: mpsc::Sender<Question>,
}

impl Access {
    pub fn new(config: &Config, store: Store) -> (Self, Keeper) {
        let cache = Cache { grants: LruCache::sparse(MAX_CACHED_TOKENS), current_at: Instant::now() };
        let cache = Arc::new(Mutex::new(cache));
        let (keeper, questions) = mpsc::channel(MAX_WAITING_QUESTIONS);
        let access = Self { admin: config.admin_token().map(token_hash), cache: cache.clone(), keeper };
        (access, Keeper::new(config.clone(), store, cache, questions))
    }

    pub async fn identify(&self, headers: &HeaderMap) -> Result<Caller> {
        let token =
            bearer_token(headers).ok_or_else(|| unauthorized("send the header `Authorization: Bearer <token>`"))?;
        // Hashes are compared, so the time that it takes says nothing about the token.
        let hash = token_hash(token);
        if Some(hash) == self.admin {
            return Ok(Caller::Admin);
        }
        if token.len() != TOKEN_BYTES || !token.starts_with(TOKEN_PREFIX) {
            return Err(unknown_token());
        }
        self.grant(hash).await.map(Caller::Token)
    }

    /// Fails once the caller's token has been revoked or has expired.
    pub async fn recheck(&self, caller: &Caller) -> Result<()> {
        match caller {
            Caller::Token(grant) => self.grant(grant.hash).await.map(drop),
            Caller::Admin | Caller::Anyone => Ok(()),
        }
    }

    /// Applies a change that was just committed to this gateway at once. Others see it within a second.
    pub async fn catch_up(&self) {
        // If this fails, the cache goes stale and stops being used.
        self.ask(Question::CatchUp).await.ok();
    }

    async fn grant(&self, hash: Hash) -> Result<Arc<Grant>> {
        let grant = match self.cached(hash) {
            Some(grant) => grant,
            None => Box::pin(self.ask(|answer| Question::Token(hash, answer))).await?.ok_or_else(unknown_token)?,
        };
        match grant.info.expires_at {
            Some(expiry) if expiry.0 <= now() => Err(unauthorized(&format!("the token expired at {expiry}"))),
            _ => Ok(grant),
        }
    }

    fn cached(&self, hash: Hash) -> Option<Arc<Grant>> {
        let mut cache = self.cache.lock();
        let is_current = cache.current_at.elapsed() < MAX_STALENESS;
        cache.grants.get(&hash).filter(|grant| is_current && !grant.tenant.is_outdated()).cloned()
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let asked = async {
            self.keeper.send(question(answer)).await.ok()?;
            answered.await.ok()
        };
        let answer = tokio::time::timeout(QUESTION_TIMEOUT, asked).await.ok().flatten();
        answer.ok_or_else(|| Problem::unavailable("the token cannot be checked, because Postgres does not answer"))
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(401, "unauthorized", detail)
}

fn unknown_token() -> Problem {
    unauthorized("the token is unknown, or was revoked")
}

//! The only task that reads tokens from Postgres, and the only one that writes the cache.
//!
//! Being alone, it cannot put back a token that it has just seen revoked, and however many unknown tokens arrive they
//! cost one query at a time.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use goalpost_schemas::{Hash, TenantId};
use goalpost_store::{AccessChange, AccessReader, Store, StoredGrant};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{Cache, Grant, LiveTenant};
use crate::Config;

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// A change is stamped before it is committed, so each refresh also looks this far behind the one before.
const COMMIT_LAG: Duration = Duration::from_secs(40);
/// After a longer silence the record of changes may be incomplete, and the cache starts afresh.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_TOKENS_PER_QUERY: usize = 1024;
/// Follows a query that found nothing, so that guessed tokens make at most 50 queries a second.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(20);

pub enum Question {
    Token(Hash, oneshot::Sender<Option<Arc<Grant>>>),
    CatchUp(oneshot::Sender<()>),
}

pub struct Keeper {
    config: Config,
    reader: AccessReader,
    cache: Arc<Mutex<Cache>>,
    questions: mpsc::Receiver<Question>,
    tenants: HashMap<TenantId, Weak<LiveTenant>>,
}

impl Keeper {
    pub(super) fn new(
        config: Config,
        store: Store,
        cache: Arc<Mutex<Cache>>,
        questions: mpsc::Receiver<Question>,
    ) -> Self {
        Self { config, reader: AccessReader::new(store), cache, questions, tenants: HashMap::new() }
    }

    pub async fn run(mut self) {
        let mut refreshes = crate::every(REFRESH_INTERVAL);
        loop {
            let mut questions = Vec::new();
            let done = tokio::select! {
                biased;
                _ = refreshes.tick() => self.refresh().await,
                _ = self.questions.recv_many(&mut questions, MAX_TOKENS_PER_QUERY) => self.answer(questions).await,
            };
            if let Err(error) = done {
                tracing::warn!(%error, "cannot read tokens");
                tokio::time::sleep(PAUSE_AFTER_MISS).await;
            }
        }
    }

    async fn answer(&mut self, questions: Vec<Question>) -> goalpost_store::Result<()> {
        let (mut tokens, mut catching_up) = (Vec::new(), Vec::new());
        for question in questions {
            match question {
                Question::Token(hash, answer) => tokens.push((hash, answer)),
                Question::CatchUp(answer) => catching_up.push(answer),
            }
        }
        if !catching_up.is_empty() {
            self.refresh().await?;
            catching_up.into_iter().for_each(|answer| answer.send(()).unwrap_or_default());
        }
        if !tokens.is_empty() {
            let found = self.load(&tokens.iter().map(|(hash, _)| *hash).collect::<Vec<_>>()).await?;
            tokens.into_iter().for_each(|(hash, answer)| drop(answer.send(found.get(&hash).cloned())));
            if found.is_empty() {
                tokio::time::sleep(PAUSE_AFTER_MISS).await;
            }
        }
        Ok(())
    }

    async fn load(&mut self, hashes: &[Hash]) -> goalpost_store::Result<HashMap<Hash, Arc<Grant>>> {
        let mut found = HashMap::new();
        for StoredGrant { hash, info, tenant, version, settings } in self.reader.grants(hashes).await? {
            let known = self.tenants.get(&tenant).and_then(Weak::upgrade);
            let tenant = match known {
                Some(known) if known.version == version && !known.is_outdated() => known,
                _ => {
                    known.inspect(|known| known.outdate());
                    let live = Arc::new(LiveTenant::new(tenant.clone(), version, settings, &self.config));
                    self.tenants.insert(tenant, Arc::downgrade(&live));
                    live
                }
            };
            let grant = Arc::new(Grant { hash, info, tenant });
            self.cache.lock().grants.put(hash, grant.clone());
            found.insert(hash, grant);
        }
        Ok(found)
    }

    async fn refresh(&mut self) -> goalpost_store::Result<()> {
        let (began, silence) = (Instant::now(), self.cache.lock().current_at.elapsed());
        let changes = self.reader.access_changes(silence.min(MAX_SILENCE) + COMMIT_LAG).await?;
        self.tenants.retain(|_, tenant| tenant.strong_count() > 0);
        let mut cache = self.cache.lock();
        if silence > MAX_SILENCE {
            cache.grants.clear();
        }
        for change in changes {
            match change {
                AccessChange::Token(hash) => drop(cache.grants.pop(&hash)),
                AccessChange::Tenant { id, version } => {
                    let live = self.tenants.get(&id).and_then(Weak::upgrade);
                    live.filter(|live| live.version < version).inspect(|live| live.outdate());
                }
            }
        }
        cache.current_at = began;
        Ok(())
    }
}

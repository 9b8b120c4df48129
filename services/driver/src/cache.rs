//! The sessions that a lane used last, as they were committed.

use std::sync::Arc;

use foldhash::HashSet;

use goalpost_core::{Entry, Session, Terms};
use goalpost_schemas::{Hash, SessionKey};
use goalpost_store::{Listing, RowSizes, StoredSession};
use lru::LruCache;

/// A session's row holds this many ids before they move to a row of their own.
const RECENT_IDS: usize = 16;

pub struct Cached {
    pub session: Session,
    /// Absent while the session has no row.
    pub listing: Option<Listing>,
    pub seen: Seen,
    pub state_bytes: usize,
    /// The terms that the row's column holds, and their size.
    pub stored_terms: Option<(Arc<Terms>, usize)>,
}

impl Cached {
    pub fn new(session: Session) -> Self {
        Self { session, listing: None, seen: Seen::default(), state_bytes: 0, stored_terms: None }
    }

    /// The globs that a turn is digested with, if a goal is open.
    pub fn protect(&self) -> Option<&[String]> {
        self.session.summary().filter(|goal| goal.phase.is_open()).map(|goal| goal.protect)
    }

    pub fn has_unstored_terms(&self) -> bool {
        let is_stored = |terms| self.stored_terms.as_ref().is_some_and(|(stored, _)| Arc::ptr_eq(stored, terms));
        self.session.terms().is_some_and(|terms| !is_stored(terms))
    }

    pub fn note_written(&mut self, sizes: RowSizes) {
        self.state_bytes = sizes.state;
        if let Some(bytes) = sizes.terms {
            self.stored_terms = self.session.terms().map(|terms| (terms.clone(), bytes));
        }
    }

    fn bytes(&self) -> usize {
        let terms_bytes = self.stored_terms.as_ref().map_or(0, |(_, bytes)| *bytes);
        2 * (size_of::<Self>() + self.state_bytes + terms_bytes + self.seen.all.capacity() * size_of::<Hash>())
    }
}

impl From<StoredSession> for Cached {
    fn from(stored: StoredSession) -> Self {
        let StoredSession { session, sizes, wake_at, older_ids, recent_ids } = stored;
        let stored_terms = session.terms().cloned().zip(sizes.terms);
        let seen = Seen { all: older_ids.into_iter().chain(recent_ids.iter().copied()).collect(), recent: recent_ids };
        Self { listing: Some(Listing::of(&session, wake_at)), session, seen, state_bytes: sizes.state, stored_terms }
    }
}

/// Every event id and request key in a session's log.
#[derive(Default)]
pub struct Seen {
    pub all: HashSet<Hash>,
    pub recent: Vec<Hash>,
}

impl Seen {
    pub fn event_id(id: &str) -> Hash {
        Hash::of(["event", id])
    }

    pub fn record(&mut self, entry: &Entry) {
        for id in entry.event.as_deref().map(Self::event_id).into_iter().chain(entry.request) {
            self.all.insert(id);
            self.recent.push(id);
        }
    }

    /// The ids that must now move out of the session's row.
    pub fn overflow(&mut self) -> Vec<Hash> {
        if self.recent.len() > RECENT_IDS { std::mem::take(&mut self.recent) } else { Vec::new() }
    }
}

pub struct Cache {
    sessions: LruCache<SessionKey, Box<Cached>>,
    bytes: usize,
    max_bytes: usize,
}

impl Cache {
    pub fn new(max_bytes: usize) -> Self {
        Self { sessions: LruCache::unbounded(), bytes: 0, max_bytes }
    }

    /// A batch takes its sessions out and puts them back after its commit, so nothing uncommitted is ever here.
    pub fn take(&mut self, key: SessionKey) -> Option<Box<Cached>> {
        self.sessions.pop(&key).inspect(|cached| self.bytes -= cached.bytes())
    }

    pub fn peek(&self, key: SessionKey) -> Option<&Cached> {
        self.sessions.peek(&key).map(Box::as_ref)
    }

    pub fn put(&mut self, key: SessionKey, cached: Box<Cached>) {
        self.bytes += cached.bytes();
        self.sessions.put(key, cached);
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.sessions.pop_lru()
        {
            self.bytes -= oldest.bytes();
        }
    }

    pub fn keep_shards(&mut self, shards: &[u8]) {
        let keys = self.sessions.iter().map(|(key, _)| *key);
        for key in keys.filter(|key| shards.binary_search(&key.shard()).is_err()).collect::<Vec<_>>() {
            self.take(key);
        }
    }
}

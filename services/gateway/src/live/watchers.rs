//! Requests that wait for something to happen in a session.

use std::collections::HashMap;
use std::sync::Arc;

use goalpost_schemas::SessionKey;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// The latest news of each session that someone waits on.
pub struct Watchers<T>(Arc<Shared<T>>);

struct Shared<T> {
    entries: Mutex<HashMap<SessionKey, Entry<T>>>,
    first_watch: Notify,
}

struct Entry<T> {
    news: watch::Sender<T>,
    watches: usize,
}

impl<T> Default for Watchers<T> {
    fn default() -> Self {
        Self(Arc::new(Shared { entries: Mutex::default(), first_watch: Notify::new() }))
    }
}

impl<T: Default> Watchers<T> {
    pub fn watch(&self, key: SessionKey) -> Watch<T> {
        let mut entries = self.0.entries.lock();
        if entries.is_empty() {
            self.0.first_watch.notify_one();
        }
        let entry = entries.entry(key).or_insert_with(|| Entry { news: watch::Sender::default(), watches: 0 });
        entry.watches += 1;
        Watch { key, news: entry.news.subscribe(), watchers: Self(self.0.clone()) }
    }

    /// Does nothing unless the session is watched. `change` says whether to wake those who wait.
    pub fn tell(&self, key: SessionKey, change: impl FnOnce(&mut T) -> bool) {
        if let Some(entry) = self.0.entries.lock().get(&key) {
            entry.news.send_if_modified(change);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.entries.lock().is_empty()
    }

    /// For one waiter at a time.
    pub async fn until_watched(&self) {
        while self.is_empty() {
            self.0.first_watch.notified().await;
        }
    }

    pub fn keys(&self) -> Vec<SessionKey> {
        self.0.entries.lock().keys().copied().collect()
    }
}

pub struct Watch<T> {
    pub key: SessionKey,
    pub news: watch::Receiver<T>,
    watchers: Watchers<T>,
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        let mut entries = self.watchers.0.entries.lock();
        let entry = entries.get_mut(&self.key).expect("an entry lasts as long as its watches");
        entry.watches -= 1;
        if entry.watches == 0 {
            entries.remove(&self.key);
        }
    }
}

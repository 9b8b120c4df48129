//! Events that the server has not yet acknowledged, kept in a file so that they outlive this process.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use anyhow::{Context, Result};
use goalpost_schemas::Event;

/// Past this the runtime takes nothing more from the agent until the server has caught up.
const MAX_OUTBOX_BYTES: usize = 64 << 20;
const MAX_BATCH_EVENTS: usize = 500;
/// A larger event travels alone.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// The file is emptied when everything in it is acknowledged. What is sent twice after a crash is ignored by its id.
pub(super) struct Outbox {
    file: File,
    file_bytes: usize,
    events: VecDeque<(Event, usize)>,
}

impl Outbox {
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let mut events = VecDeque::new();
        let mut file_bytes = 0;
        for line in BufReader::new(&file).split(b'\n') {
            let line = line?;
            file_bytes += line.len() + 1;
            // A line that a crash cut short was never sent.
            events.extend(serde_json::from_slice(&line).map(|event| (event, line.len())));
        }
        Ok(Self { file, file_bytes, events })
    }

    pub fn push(&mut self, event: Event) -> Result<()> {
        // The break comes first, so that a line cut short cannot spoil the next one.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, &event)?;
        self.file.write_all(&line).context("cannot write to the outbox")?;
        self.file_bytes += line.len();
        self.events.push_back((event, line.len()));
        Ok(())
    }

    /// The oldest events, as many as fit one request and at most `limit`.
    pub fn batch(&self, limit: usize) -> Vec<Event> {
        let mut bytes = 0;
        let fitting = self.events.iter().enumerate().take_while(|(index, (_, size))| {
            bytes += size;
            *index == 0 || bytes <= MAX_BATCH_BYTES
        });
        fitting.take(limit.min(MAX_BATCH_EVENTS)).map(|(_, (event, _))| event.clone()).collect()
    }

    /// Removes the oldest `count` events.
    pub fn settle(&mut self, count: usize) -> Result<()> {
        self.events.drain(..count);
        if self.events.is_empty() {
            self.file.set_len(0).context("cannot empty the outbox")?;
            self.file_bytes = 0;
        }
        Ok(())
    }

    /// Puts `event` in the place of the oldest one. After a crash the original is refused and replaced again.
    pub fn replace_oldest(&mut self, event: Event) {
        self.events[0] = (event, 0);
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.file_bytes >= MAX_OUTBOX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use goalpost_schemas::EventKind;

    use super::*;

    fn event(id: &str, bytes: usize) -> Event {
        Event { id: id.into(), kind: EventKind::HoldEnded { hold: "h".repeat(bytes) } }
    }

    fn ids(events: Vec<Event>) -> Vec<String> {
        events.into_iter().map(|event| event.id).collect()
    }

    #[test]
    fn events_outlive_the_process_and_a_line_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("outbox");
        let mut outbox = Outbox::open(&path).unwrap();
        outbox.push(event("first", 1)).unwrap();
        outbox.file.write_all(b"\n{\"id\":\"cut").unwrap();

        Outbox::open(&path).unwrap().push(event("second", 1)).unwrap();
        let mut outbox = Outbox::open(&path).unwrap();
        assert_eq!(ids(outbox.batch(usize::MAX)), ["first", "second"]);

        outbox.settle(2).unwrap();
        assert!(Outbox::open(&path).unwrap().is_empty());
    }

    #[test]
    fn a_large_event_travels_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut outbox = Outbox::open(&folder.path().join("outbox")).unwrap();
        for (id, bytes) in [("small", 1), ("large", MAX_BATCH_BYTES), ("last", 1)] {
            outbox.push(event(id, bytes)).unwrap();
        }
        for id in ["small", "large", "last"] {
            assert_eq!(ids(outbox.batch(usize::MAX)), [id]);
            outbox.settle(1).unwrap();
        }
    }
}

//! Notices changes to the paths that loops watch. It compares metadata, so it also finds what changed while no host ran.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use goalpost_schemas::{EventKind, Hash, LoopKind, LoopRun, Watched};
use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::runtime::{Runtime, Update};

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// A large tree is looked at less often, so that looking takes one part in this many of the time.
const PAUSE_PER_LOOK: u32 = 20;
/// Per watched path.
const MAX_WATCHED_FILES: usize = 100_000;

#[derive(Default)]
pub(in crate::runtime) struct Watching {
    loops: Vec<Watched>,
    pub next_look: Option<Instant>,
    /// The loop whose run has ended since the last look.
    ran: Option<(String, LoopKind)>,
    told_of_excess: bool,
}

/// How a loop's paths were last seen.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::runtime) struct Sighting {
    paths: Vec<String>,
    fingerprint: u64,
    /// Its last change came during its own run.
    is_echo: bool,
}

impl Watching {
    pub fn replace(&mut self, loops: Vec<Watched>) {
        (self.loops, self.next_look) = (loops, Some(Instant::now()));
    }

    pub fn after(&mut self, run: &LoopRun) {
        if !run.options.watch.is_empty() {
            (self.ran, self.next_look) = (Some((run.name.clone(), run.kind)), Some(Instant::now()));
        }
    }
}

impl Runtime {
    pub(in crate::runtime) async fn look_if_due(&mut self) -> Result<()> {
        let began = Instant::now();
        if self.loops.watching.next_look.take_if(|due| *due <= began).is_none() {
            return Ok(());
        }
        let (loops, before) = (self.loops.watching.loops.clone(), self.memory.sightings.clone());
        self.memory.sightings.retain(|name, _| loops.iter().any(|watched| watched.name == *name));
        let ran = self.loops.watching.ran.take();
        for watched in &loops {
            if self.running().is_none_or(|run| run.order.name != watched.name) {
                let own_run = ran.as_ref().filter(|(name, _)| *name == watched.name).map(|(_, kind)| *kind);
                self.look_at(watched.clone(), own_run).await?;
            }
        }
        let pause = MIN_PAUSE.max(began.elapsed() * PAUSE_PER_LOOK);
        self.loops.watching.next_look = (!loops.is_empty()).then(|| Instant::now() + pause);
        if self.memory.sightings == before { Ok(()) } else { self.remember() }
    }

    async fn look_at(&mut self, Watched { name, paths }: Watched, own_run: Option<LoopKind>) -> Result<()> {
        let (root, listed) = (self.options.workspace.root().to_owned(), paths.clone());
        let (fingerprint, is_whole) = tokio::task::spawn_blocking(move || fingerprint(&root, &listed)).await?;
        if !is_whole && !std::mem::replace(&mut self.loops.watching.told_of_excess, true) {
            self.tell(Update::Trouble(format!("loop {name} watches only {MAX_WATCHED_FILES} files of a path")));
        }
        let last = self.memory.sightings.get(&name).filter(|last| last.paths == paths);
        if last.is_some_and(|last| last.fingerprint == fingerprint) {
            return Ok(());
        }
        // A person may have saved a file while a command ran, so it runs once more. An agent's changes are its own.
        let is_news = last.is_some_and(|last| own_run.is_none_or(|kind| kind == LoopKind::Shell && !last.is_echo));
        let is_echo = is_news && own_run.is_some();
        self.memory.sightings.insert(name.clone(), Sighting { paths, fingerprint, is_echo });
        if is_news { self.uplink.send(EventKind::LoopChanged { name }) } else { Ok(()) }
    }
}

/// Of the files under the paths that git does not ignore, and whether all of them counted.
fn fingerprint(root: &Path, paths: &[String]) -> (u64, bool) {
    let (mut sum, mut is_whole) = (0_u64, true);
    for path in paths {
        let mut walk = WalkBuilder::new(root.join(path));
        let entries = walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git").build();
        let mut files = entries.flatten().filter_map(|entry| {
            let file = entry.path().metadata().ok().filter(|file| !file.is_dir())?;
            let stamp = [file.ino().cast_signed(), file.size().cast_signed(), file.mtime(), file.mtime_nsec()];
            let hash = Hash::of([entry.path().as_os_str().as_bytes(), stamp.map(i64::to_le_bytes).as_flattened()]);
            Some(u128::from_le_bytes(hash.0) as u64)
        });
        sum = files.by_ref().take(MAX_WATCHED_FILES).fold(sum, u64::wrapping_add);
        is_whole &= files.next().is_none();
    }
    (sum, is_whole)
}

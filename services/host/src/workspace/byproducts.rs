//! Files that only the checks wrote: coverage reports, logs, build output.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use goalpost_schemas::Hash;

use super::scan::Listing;

/// Known by path and content together, so a file stops being one as soon as the agent changes it.
pub struct Byproducts {
    file: PathBuf,
    ids: HashSet<Hash>,
}

impl Byproducts {
    /// Without the list, byproducts show in the diff, which is the safe side.
    pub fn load(file: PathBuf) -> Self {
        let ids = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { file, ids: ids.unwrap_or_default() }
    }

    pub fn contains(&self, id: &Hash) -> bool {
        self.ids.contains(id)
    }

    /// Learns from the files as they were before and after a run of the checks.
    pub fn learn(&mut self, before: &Listing, after: &Listing) -> Result<()> {
        let written = after.iter().filter(|(path, _)| before.get(*path).is_none_or(|old| self.contains(&old.id)));
        let ids: HashSet<_> = written.map(|(_, new)| new.id).collect();
        if ids != self.ids {
            super::replace_file(&self.file, &serde_json::to_vec(&ids)?)?;
            self.ids = ids;
        }
        Ok(())
    }
}

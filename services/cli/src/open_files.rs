//! The limit on open files, which many systems start a process with at 1,024.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises the limit as near to `wanted` as the system allows. It is never lowered.
pub fn allow(wanted: u64) {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    let mut limit = wanted.min(hard);
    // macOS has a cap of its own, below the hard limit that it reports.
    while limit > soft && setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_err() {
        limit /= 2;
    }
}

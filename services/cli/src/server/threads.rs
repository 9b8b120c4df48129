//! Threads of a service's own. Its data stays in one core's cache, and a flood in one service starves no other.

use tokio::runtime::{Builder, Handle};

/// Lets a running thread finish its batch, where a woken one would take its core. A free core is still taken at once.
/// Threads and servers that are started afterwards inherit this.
pub fn favour_batches() {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "neither nix nor rustix wraps this call")]
    // SAFETY: Zeros are a valid `sched_param`, and the call only reads it. A refusal costs only speed.
    unsafe {
        nix::libc::sched_setscheduler(0, nix::libc::SCHED_BATCH, &std::mem::zeroed());
    }
}

/// Starts at least one thread. They run until the process ends.
pub fn start(service: &str, threads: usize) -> std::io::Result<Handle> {
    let mut builder = if threads > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.worker_threads(threads.max(1)).thread_name(service).enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(service.into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

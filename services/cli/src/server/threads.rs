//! Threads of a service's own. Its data stays in one core's cache, and a flood in one service starves no other.

use tokio::runtime::{Builder, Handle};

/// Starts this service's share of the cores, which runs until the process ends.
pub fn start(service: &str, services_in_process: usize) -> std::io::Result<Handle> {
    let threads = std::thread::available_parallelism()?.get() / services_in_process;
    let mut builder = if threads > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.worker_threads(threads.max(1)).thread_name(service).enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(service.into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

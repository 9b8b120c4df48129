//! What `goalpost loadtest` can be asked. Each makes one report from one or more measured runs.

mod peer;
mod reads;
mod run;
mod search;

pub use peer::{Peer, against_peer};
pub use reads::reads;
pub use run::{compare, run};
pub use search::{Search, search};

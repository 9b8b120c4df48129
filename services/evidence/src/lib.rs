//! Reads evidence: the digest of a turn with its tamper findings, and the verifier's request and answer.
//!
//! No I/O, no clock and no async. Time and memory are linear in the size of the evidence.

mod budget;
mod diff;
mod digest;
mod output;
mod pattern;
mod protect;
mod request;
mod tamper;

pub use digest::{call_for_storage, digest};
use foldhash::{HashMap, HashSet};
pub use output::excerpt;
pub use protect::check_globs;
pub use request::{Request, SYSTEM, answer_schema, request};

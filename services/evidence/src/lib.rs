//! Reads evidence: the digest of a turn with its tamper findings, and the verifier's request and answer.
//!
//! No I/O, no clock and no async. Time and memory are linear in the size of the evidence.

mod budget;
mod diff;
mod digest;
mod output;
mod protect;
mod request;
mod tamper;

pub use digest::{call_for_storage, digest};
pub use output::excerpt;
pub use protect::check_globs;
pub use request::{Request, answer_schema, request};

/// Compiles one of this crate's own patterns. Classes and word boundaries are ASCII, which keeps searches fast.
fn regex(pattern: &str) -> regex::Regex {
    let pattern = pattern.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    regex::Regex::new(&pattern.replace(r"\s", "[[:space:]]")).expect("a valid pattern")
}

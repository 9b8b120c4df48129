//! Messages between goalpost's own services. No client sends or reads these.

mod evidence;
mod input;
mod job;

pub use evidence::*;
pub use input::*;
pub use job::*;

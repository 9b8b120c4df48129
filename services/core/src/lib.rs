//! The goal state machine: no I/O, no clock, no async.
//!
//! [`decide`] turns a session and an input into facts, and [`Session::apply`] folds a fact into the session. The facts
//! are the log, so replay is the same fold, and a later change of rules never rewrites history.

mod agent;
mod apply;
mod ceilings;
mod clocks;
mod decide;
mod events;
mod fact;
mod judge;
mod loops;
mod next;
mod person;
mod prompt;
mod report;
mod state;
mod step;
mod stored;
mod terms;
mod verdict;
mod view;

pub use decide::{Decision, Input, decide};
pub use fact::{Entry, Fact};
pub use loops::check_loop;
pub use prompt::first_prompt;
pub use state::Session;
pub use terms::Terms;
pub use view::Summary;

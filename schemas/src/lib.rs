//! The types that cross a wire, and the documents generated from them.

mod command;
pub mod documents;
mod event;
mod goal;
mod ids;
pub mod internal;
pub mod json;
mod log;
mod loops;
mod overview;
mod page;
mod problem;
mod request;
pub mod secret;
mod tenant;
pub mod text;
mod time;
mod tool;

pub use command::*;
pub use event::*;
pub use goal::*;
pub use ids::*;
pub use log::*;
pub use loops::*;
pub use overview::*;
pub use page::*;
pub use problem::*;
pub use request::*;
pub use tenant::*;
pub use time::*;
pub use tool::*;

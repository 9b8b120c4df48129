//! opencode, through the HTTP API of its server and a thin plugin.

mod actions;
mod api;
mod asks;
mod bridge;
mod conversation;
mod events;
mod model;
mod plugin;
mod private;
mod tracker;
mod watcher;
mod wire;

pub use api::Address;
pub use bridge::{Bridge, Sessions};
pub use conversation::Conversation;
pub use events::Server;
pub use plugin::{install, uninstall};
pub(super) use private::launch;

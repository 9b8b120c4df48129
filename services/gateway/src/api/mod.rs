//! What all routes share. A [`Route`] is declared once; the router and the OpenAPI document are both made from it.

mod answer;
mod body;
mod call;
mod openapi;
mod route;
mod strict;

pub use answer::*;
pub use body::{Body, BodyMemory, SMALL_BODY_BYTES};
pub use call::{Call, MAX_SETTINGS_BYTES};
pub use openapi::openapi;
pub use route::{Route, router};
pub use strict::parse_strictly;

pub type Result<T, E = goalpost_schemas::Problem> = std::result::Result<T, E>;

//! A private Postgres and NATS on loopback, and the folder that they live in.

mod data_dir;
mod files;
mod nats;
mod postgres;
mod process;
mod programs;
mod scratch;
mod server;

pub use data_dir::{DataDir, Hold, Running, Use};
pub use nats::Nats;
pub use postgres::Postgres;
pub use process::{Process, Signal};
pub use programs::{NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE, find_nats, find_postgres, find_program, find_servers};
pub use scratch::Scratch;
pub use server::{Kind, Server, free_port};

//! Recordings, written one record at a time.

mod builder;
mod kernel;
mod ring;
mod setup;
mod task;
mod trace;

pub use builder::Story;
pub use setup::{Clock, Container, Scope, Setup};
pub use task::Task;

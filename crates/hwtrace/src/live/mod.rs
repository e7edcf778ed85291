//! Reads a stream as it arrives, as a series of recordings that each hold some of its rows.

mod activity;
mod backlog;
mod held;
mod read;
mod ring;
mod rings;
mod rounds;
mod stream;

pub use read::Recordings;
pub use stream::Live;

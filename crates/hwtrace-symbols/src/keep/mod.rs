//! Keeps copies of binaries, where a [`Finder`](crate::Finder) will look for them.

mod archive;
mod cache;
mod disk;
mod original;

pub use archive::Archive;
pub use cache::BuildIdCache;

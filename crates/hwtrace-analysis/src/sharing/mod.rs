//! Cache lines that cores pass to and fro. One pass ranks them, and another sees who uses them.

pub(crate) mod accesses;
mod cache_line;
pub(crate) mod lines;
mod peer_loads;
mod view;

pub use accesses::AccessCounts;
pub use cache_line::{CacheLine, LineUser, Verdict};
pub use view::Sharing;

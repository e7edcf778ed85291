//! OpenCSD's snapshots: a directory of `.ini` files, trace buffers and copies of memory.

mod device;
mod ini;
mod load;
mod sinks;

pub use device::MemoryDump;
pub(crate) use load::{SNAPSHOT_FILE, load};
pub(crate) use sinks::SinkMap;

//! The top of each view of an SPE recording, from one pass.

mod counts;
mod heavy_hitters;

pub use counts::{Overview, SpeCounts};

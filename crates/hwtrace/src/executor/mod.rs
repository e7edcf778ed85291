//! Runs sources on all cores: in any order, or merged by time.

mod merge;
mod ordered;
mod pool;
#[cfg_attr(not(feature = "threads"), path = "threads_off.rs")]
mod threads;
mod tournament;
mod unordered;
mod window;

pub(crate) use merge::{Merge, Round, Sizes};
pub(crate) use ordered::map_ordered;
pub(crate) use pool::IdleThreads;
pub(crate) use unordered::{Batches, Pieces};

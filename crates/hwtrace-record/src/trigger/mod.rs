//! What takes a snapshot by itself: a function's call, or the end of one that took too long.

mod breakpoints;
mod calls;
mod exits;
mod frames;
mod jumps;
mod loader;
mod rings;
mod site;
#[cfg(test)]
mod tests;
mod uprobes;
mod wanted;
mod watch;

pub use self::wanted::{Firing, Trigger};
pub(crate) use self::{site::Site, watch::Watch};

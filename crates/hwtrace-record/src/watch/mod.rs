//! Catches the calls that a [`Trigger`](crate::Trigger) names, with breakpoints or uprobes.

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
mod watcher;

pub(crate) use self::{site::Site, watcher::Watcher};

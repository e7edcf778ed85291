//! Who called what, and how long it took.
//!
//! | type | gives | from |
//! |---|---|---|
//! | [`Tracker`] | each call as it begins and ends | PT and ETM |
//! | [`Durations`] | each function's calls, with their percentiles and the slowest | PT and ETM with times |
//! | [`CallTree`] | each distinct stack's weight; inclusive weight, callers and callees | those, samples and SPE |

mod code;
mod durations;
mod forest;
mod inclusive;
mod label;
mod observer;
mod partial_tree;
mod rules;
mod sampled;
mod stack;
mod steps;
mod traced;
mod tracker;
mod transfer;
mod tree;

pub use durations::{Durations, FunctionDurations, SlowestCall};
pub use inclusive::Inclusive;
pub use label::Label;
pub use observer::Observer;
pub use stack::{Call, CallStack, Entry, Exit};
pub use tracker::Tracker;
pub use transfer::is_call;
pub use tree::{CallTree, Node, Root, TreeBuilder};

//! Adds up what [`hwtrace`] decodes into typed answers.

// These are public only until the last counting has left `hwtrace-report`.
#[allow(missing_docs, missing_debug_implementations, clippy::all)]
pub mod cache;
#[allow(missing_docs, missing_debug_implementations)]
pub mod count;
#[allow(missing_docs, missing_debug_implementations)]
pub mod events;
#[allow(missing_docs, missing_debug_implementations)]
pub mod places;
#[allow(missing_docs, missing_debug_implementations)]
pub mod spill;

pub mod pgo;

mod function;
mod gaps;
mod site;
mod weight;

pub use events::Event;
pub use function::{Function, join_unnamed};
pub use gaps::GapTally;
pub use site::Site;
pub use weight::Weight;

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

pub mod calls;
pub mod pgo;

mod data_source;
mod diff;
mod function;
mod gaps;
mod overview;
mod profile;
mod sharing;
mod site;
mod weight;

pub use diff::{Change, Comparable, Diff, Side};
pub use events::Event;
pub use function::Function;
pub use gaps::GapTally;
pub use overview::{Overview, SpeCounts};
pub use profile::{
    Edge, Entry, Latencies, NamedThread, Page, Percentiles, Predictions, Profile, Profiler, Rate,
    SourceLine, Totals, Variable,
};
pub use sharing::{AccessCounts, CacheLine, LineUser, Sharing, Verdict};
pub use site::Site;
pub use weight::Weight;

//! Makes tables of the views that [`hwtrace_analysis`] ranks.

mod branch;
mod calls;
mod diff;
mod edge;
mod field;
mod key;
mod latency;
mod needs;
mod profile;
mod ranking;
mod report;
mod sharing;
mod site;
mod summary;

pub use diff::Diff;
pub use report::Report;
pub(crate) use site::file_name;
pub use summary::Summary;
#[cfg(feature = "disassembly")]
pub(crate) use {
    needs::latencies as needs_latencies,
    profile::{miss_rates, ratio},
};

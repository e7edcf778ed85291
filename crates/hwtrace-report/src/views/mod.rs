//! Ranked tables. Each view has a file with one function, which gives a `Ranking`.

mod branch;
mod data_source;
mod flow;
mod function;
mod instruction;
mod latency;
mod needs;
mod profile;
mod ranking;
mod report;
mod sharing;
mod site;
mod source;
mod summary;
mod thread;

pub(crate) use flow::flow_notes;
pub use report::Report;
pub(crate) use site::file_name;
pub use summary::Summary;

//! Views: rows are grouped by a key, added up as measures, and ranked.
//!
//! `group` has the ways to reach a key, `flow` the same for trace, and `profiler` picks one for each
//! view.

mod branch;
mod edge;
mod flow;
pub(crate) mod group;
mod latency;
mod line;
mod page;
mod profiler;
mod ranked;
pub(crate) mod totals;
pub(crate) mod variable;

pub use branch::Predictions;
pub use edge::Edge;
pub use latency::{Latencies, Percentiles};
pub use line::SourceLine;
pub use page::Page;
pub use profiler::{NamedThread, Profiler};
pub use ranked::{Entry, Profile};
pub use totals::{Rate, Totals};
pub use variable::Variable;

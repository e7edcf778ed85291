//! A gzipped `profile.proto`, for pprof and the tools that read its format.

mod sampled;
mod schema;
mod tables;
mod traced;
mod writer;

use hwtrace::Query;

use super::job::{Outcome, Settings, Sink};

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    if query.is_of_flow() {
        traced::write(query, out)
    } else {
        sampled::write(settings, query, out)
    }
}

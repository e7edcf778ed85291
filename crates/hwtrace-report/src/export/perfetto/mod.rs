//! A Perfetto timeline, with a track for each thread.

mod callstacks;
mod interner;
mod marks;
mod packets;
mod samples;
mod schema;
mod slices;

use hwtrace::Query;

use super::{Export, Outcome, Sink};

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    if query.is_of_flow() {
        slices::write(export, query, out)
    } else {
        samples::write(export, query, out)
    }
}

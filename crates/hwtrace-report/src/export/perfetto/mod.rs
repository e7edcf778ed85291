//! A Perfetto timeline, with a track for each thread.

mod callstacks;
mod instants;
mod interner;
mod packets;
mod samples;
mod schema;
mod slices;

use hwtrace::Query;

use super::job::{Outcome, Settings, Sink};

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    if query.is_of_flow() {
        slices::write(settings, query, out)
    } else {
        samples::write(settings, query, out)
    }
}

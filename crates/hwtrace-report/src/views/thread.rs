//! Threads under each of their names, by their SPE records and samples.

use hwtrace::{Query, Thread};

use super::{Ranking, profile};

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let name =
        |(pid, thread)| (pid, Option::map(thread, Thread::tid), recording.thread_name(thread));
    let counts = profile::count(query, |row| (row.pid(), row.thread()), name);
    profile::rank(recording, counts, ["pid", "tid", "comm"], |(pid, tid, comm)| {
        [pid.map(|pid| pid.0).into(), tid.map(|tid| tid.0).into(), comm.into()]
    })
}

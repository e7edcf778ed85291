//! Threads under each of their names, by their SPE records and samples.

use hwtrace::{Pid, Query, Recording, Thread, Tid};

use super::Ranking;
use super::profile::{self, Names};
use crate::table::TextColumn;

const KEYS: [&str; 3] = ["pid", "tid", "comm"];

type Name<'r> = (Option<Pid>, Option<Tid>, Option<&'r str>);

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let counts = profile::count(query, |row| (row.pid(), row.thread()), |it| name(recording, it));
    profile::rank(recording, counts, names())
}

pub(super) fn name<'r>(
    recording: &'r Recording<'r>,
    (pid, thread): (Option<Pid>, Option<Thread>),
) -> Name<'r> {
    (pid, thread.map(Thread::tid), recording.thread_name(thread))
}

pub(super) fn names<'r>() -> Names<'r, Name<'r>> {
    let cells = |(pid, tid, comm): Name<'_>| {
        vec![pid.map(|pid| pid.0).into(), tid.map(|tid| tid.0).into(), comm.into()]
    };
    Names { keys: [&KEYS, &[]], text: KEYS.map(TextColumn::Key).into(), cells: Box::new(cells) }
}

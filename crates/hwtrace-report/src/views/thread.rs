//! Threads under each of their names, by their SPE records and samples.

use hwtrace::{Pid, Query, Recording, Thread, Tid};

use super::profile::{self, Cost, Names, Totals};
use super::ranking::Ranking;
use crate::count::{Counter, Tally, fold};
use crate::events::Event;
use crate::table::TextColumn;

const KEYS: [&str; 3] = ["pid", "tid", "comm"];

type Name<'r> = (Option<Pid>, Option<Tid>, Option<&'r str>);

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let tally = Tally::new();
    let collect = |totals: &[((Event, _), Totals)]| {
        tally.add(totals, |(event, ids)| (event, name(recording, ids)));
    };
    let (_, gaps) = fold(
        query,
        || Counter::new(&collect),
        #[inline(always)]
        |counter, row| {
            if let Some(cost) = Cost::of(row) {
                counter.add((Event::of(row, recording), (row.pid(), row.thread())), cost);
            }
        },
        Counter::finish,
    );
    profile::rank(recording, (tally.finish(), gaps), names())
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

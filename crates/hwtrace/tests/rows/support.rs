//! Ways to open a story's recording, and to put its rows in words.

use std::num::NonZeroUsize;
use std::ops::Deref;

use hwtrace::abi::AuxFlags;
use hwtrace::spe::Record;
use hwtrace::{Address, Finder, GapReason, Query, Recording, Row, SpeRow};
use hwtrace_testkit::{OnDisk, Program, Recorded, Story, Task, op};

pub(crate) const SERVER: Task = Task::process(10);
pub(crate) const WORKER: Task = SERVER.thread(11);
pub(crate) const CLIENT: Task = Task::process(20);
pub(crate) const SOUND: AuxFlags = AuxFlags::empty();
pub(crate) const BIAS: u64 = 0xaaaa_0000_0000;

/// A recording that sees its own machine's files, and none of this host's.
pub(crate) struct Opened {
    recording: Recording<'static>,
    _disk: OnDisk,
}

impl Deref for Opened {
    type Target = Recording<'static>;

    fn deref(&self) -> &Self::Target {
        &self.recording
    }
}

pub(crate) fn open(recorded: Recorded) -> Opened {
    let disk = recorded.write();
    let finder = Finder::new().symfs(disk.symfs());
    Opened { recording: Recording::open(&disk).unwrap().with_finder(finder), _disk: disk }
}

/// A binary of one function. All have it at the same address.
pub(crate) fn program(function: &str) -> Program {
    Program::new(&format!("/bin/{function}"), BIAS, &[function])
}

/// An operation in the function of whichever [`program`] is mapped.
pub(crate) fn work() -> Record {
    op::other(BIAS + 0x1000)
}

/// The same, with a context packet.
pub(crate) fn work_by(task: Task) -> Record {
    work().with_context_el1(task.tid.0)
}

/// A load that [`outline`] shows as its number.
pub(crate) fn numbered(number: u16) -> Record {
    op::load(0x40_1000, 0x7f00_1000 + 8 * u64::from(number)).with_total_latency(number)
}

/// Writes these [`numbered`] records, each at a thousand times its number.
pub(crate) fn write_numbered(
    story: &mut Story,
    numbers: impl IntoIterator<Item = u16>,
) -> &mut Story {
    for number in numbers {
        story.at(1000 * u64::from(number)).spe(numbered(number));
    }
    story
}

/// How many bytes a [`numbered`] record has, with its timestamp.
pub(crate) const RECORD_SIZE: usize = 32;

/// Each SPE row's number and each gap's reason, as in `1 2 truncated 4`.
pub(crate) fn outline(rows: impl IntoIterator<Item = Row>) -> String {
    let word = |row| match row {
        Row::Spe(op) => or_unknown(op.total_latency()),
        Row::Gap(gap) => gap.reason().to_string(),
        _ => "sample".to_owned(),
    };
    rows.into_iter().map(word).collect::<Vec<_>>().join(" ")
}

pub(crate) fn operations(recording: &Recording<'_>) -> Vec<SpeRow> {
    recording
        .rows()
        .filter_map(|row| if let Row::Spe(op) = row { Some(op) } else { None })
        .collect()
}

pub(crate) fn gaps(recording: &Recording<'_>) -> Vec<(GapReason, Option<u64>)> {
    let gap = |row| if let Row::Gap(gap) = row { Some(gap) } else { None };
    recording.rows().filter_map(gap).map(|gap| (gap.reason(), gap.file_offset())).collect()
}

pub(crate) fn times(recording: &Recording<'_>) -> Vec<Option<u64>> {
    recording.rows().map(|row| row.time().map(|time| time.0)).collect()
}

/// Each row's thread, as in `10/11 server`.
pub(crate) fn threads(recording: &Recording<'_>) -> Vec<String> {
    let describe = |row: Row| {
        let name = or_unknown(recording.thread_name(row.thread()));
        format!("{}/{} {name}", or_unknown(row.pid()), or_unknown(row.tid()))
    };
    recording.rows().map(describe).collect()
}

/// Each row's function.
pub(crate) fn functions(recording: &Recording<'_>) -> Vec<String> {
    recording.rows().map(|row| or_unknown(recording.symbol(row.ip()).map(|it| it.name()))).collect()
}

/// An address, as in `/bin/server main+0x8`.
pub(crate) fn place(recording: &Recording<'_>, address: Option<Address>) -> String {
    let Some(location) = recording.locate(address) else { return "?".to_owned() };
    let file = location.file().name();
    match location.symbol().zip(location.offset()) {
        Some((symbol, offset)) => format!("{file} {}+{offset:#x}", symbol.name()),
        None => format!("{file} ?"),
    }
}

/// Each row's [`place`].
pub(crate) fn places(recording: &Recording<'_>) -> Vec<String> {
    recording.rows().map(|row| place(recording, row.ip())).collect()
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "?".to_owned(), |value| value.to_string())
}

/// The rows of each stream decoded in one go, on this thread.
pub(crate) fn uncut<'r>(recording: &'r Recording<'_>) -> hwtrace::Rows<'r> {
    recording.query().piece_rows(usize::MAX).rows()
}

/// The rows that threads map, a window each.
pub(crate) fn in_order(query: &Query<'_>) -> Vec<hwtrace::Row> {
    let mut all = Vec::new();
    let Ok(()) = query.map_ordered(
        2048,
        || (),
        |(), batch, rows: &mut Vec<_>| batch.for_each(|row| rows.push(*row)),
        |_, rows| {
            all.append(rows);
            Ok::<(), std::convert::Infallible>(())
        },
    );
    all
}

pub(crate) fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<String> {
    let mut rows: Vec<_> = rows.into_iter().map(|row| format!("{row:?}")).collect();
    rows.sort_unstable();
    rows
}

pub(crate) fn folded(query: &Query<'_>) -> Vec<Row> {
    query.fold(Vec::new, |rows, row| rows.push(*row), |one, other| [one, other].concat())
}

pub(crate) fn split_everywhere<'r>(recording: &'r Recording<'_>) -> Query<'r> {
    recording.query().piece_rows(1).threads(NonZeroUsize::new(3).unwrap())
}

//! What reports cost as a recording grows, in heap and in passes over the trace.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use hwtrace::abi::AuxFlags;
use hwtrace::spe::{DataSource, Midr};
use hwtrace::{Progress, Query, Recording};
use hwtrace_report::{Format, Report, Summary, View};
use hwtrace_testkit::{Setup, Story, Task, heap, op};

const PEER: DataSource = DataSource(9);

#[global_allocator]
static ALLOCATOR: heap::Measuring = heap::Measuring;

/// Loads that a peer served, each from a line of its own, by this many instructions in turn.
fn peer_loads(count: u64, instructions: u64) -> Vec<u8> {
    let mut story = Story::new(Setup { cores: vec![Midr::NEOVERSE_N1], ..Setup::default() });
    story.at(1000).switch_in(Task::process(10)).at(2000);
    for index in 0..count {
        let load = op::load(0x1000 + index % instructions * 4, 0x1000_0000 + 64 * index);
        story.spe(load.with_data_source(PEER).with_total_latency(7));
        if index % 5000 == 0 {
            story.drain(AuxFlags::empty());
        }
    }
    story.finish().bytes()
}

fn peak_heap(loads: u64, work: impl Fn(&Query<'_>)) -> usize {
    let bytes = peer_loads(loads, 1);
    let recording = Recording::from_bytes(&bytes).unwrap();
    heap::peak(|| work(&recording.query().threads(NonZeroUsize::MIN)))
}

#[test]
fn the_summarys_heap_does_not_follow_the_cache_lines() {
    let write = |query: &Query<'_>| _ = Summary::new().write(query, io::sink()).unwrap();
    let [small, large] = [10_000, 100_000].map(|loads| peak_heap(loads, write));
    assert!(large < small + (200 << 10), "{small} {large}");
}

#[test]
fn nor_does_that_of_the_sharing_view() {
    let write = |query: &Query<'_>| {
        let (table, _) = Report::new(View::Sharing).top(3).table(query);
        assert_eq!(table.get(2, "cache_line").unwrap().as_number(), Some(0x1000_0080));
    };
    let [small, large] = [180_000, 360_000].map(|loads| peak_heap(loads, write));
    assert!(large < small + (2 << 20), "{small} {large}");
}

/// Counts lines, and calls a function before the first.
struct Lines<F>(usize, Option<F>);

impl<F: FnOnce()> Write for Lines<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.take().into_iter().for_each(|first| first());
        self.0 += bytes.iter().filter(|&&byte| byte == b'\n').count();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn no_number_of_rows_takes_another_pass_once_writing_has_begun() {
    const ROWS: u64 = 50_000;
    let bytes = peer_loads(ROWS, ROWS);
    let (recording, progress) = (Recording::from_bytes(&bytes).unwrap(), Progress::new());
    let query = recording.query().threads(NonZeroUsize::MIN).progress(&progress);
    // A pass that stops at once leaves the progress short, and any later one would complete it.
    let rewind = || _ = query.try_fold(|| (), |(), _| Err(()), |(), ()| ());
    for view in [View::Instruction, View::Sharing] {
        let mut lines = Lines(0, Some(rewind));
        Report::new(view).write(&query, Format::Csv, &mut lines).unwrap();
        assert_eq!(lines.0 as u64, 1 + ROWS);
        assert!(progress.fraction().is_some_and(|part| part < 0.9), "{view}");
    }
}

//! A stream's memory does not grow with its length.

use hwtrace::{Finder, Live};
use hwtrace_testkit::{heap, short_jobs};

#[global_allocator]
static ALLOCATOR: heap::Measuring = heap::Measuring;

fn peak_heap(jobs: u32) -> usize {
    let bytes = short_jobs(jobs);
    heap::peak(|| {
        let (mut live, mut named) = (Live::new().with_finder(Finder::new().symfs("/absent")), 0);
        for bytes in bytes.chunks(256 << 10) {
            live.push(bytes).unwrap();
            while let Some(recording) = live.take() {
                named += recording.rows().filter_map(|row| recording.locate(row.ip())).count();
            }
        }
        assert!(named > jobs as usize);
    })
}

#[test]
fn four_times_the_processes_take_the_same_heap() {
    let [short, long] = [6_000, 24_000].map(peak_heap);
    assert!(long < short + short / 5, "{short} bytes became {long}");
}

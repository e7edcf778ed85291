//! Timelines so large that copying lists at a fork, or scanning them, would never finish.

use hwtrace::abi::{self, Body, Mmap, Record};
use hwtrace::{Pid, Tid, Time, Timeline, TimelineBuilder};

const COUNT: u32 = 100_000;
const PAGE: u64 = 0x1000;

fn push(builder: &mut TimelineBuilder, time: u32, body: Body<'_>) {
    let mut record = Record::new(body);
    record.origin.time = Some(Time(time.into()));
    builder.push(&record);
}

/// Maps a page. Its offset tells this mapping from all others.
fn map(builder: &mut TimelineBuilder, time: u32, pid: u32, page: u32) {
    let (pid, tid, start, offset) = (Pid(pid), Tid(pid), u64::from(page) * PAGE, time.into());
    let mmap = Mmap { pid, tid, start, length: PAGE, offset, details: None, path: b"/lib/a.so" };
    push(builder, time, Body::Mmap(mmap));
}

fn fork(builder: &mut TimelineBuilder, time: u32, parent: u32, child: u32) {
    let (pid, tid, parent_pid, parent_tid) = (Pid(child), Tid(child), Pid(parent), Tid(parent));
    let task = abi::Task { pid, tid, parent_pid, parent_tid, time: Time(time.into()) };
    push(builder, time, Body::Fork(task));
}

/// When the mapping was made that a process saw at a page.
fn mapped_at(timeline: &Timeline, time: u32, pid: u32, page: u32) -> Option<u32> {
    let address = timeline.user_address(Pid(pid), Time(time.into()), u64::from(page) * PAGE);
    timeline.mapping(address).map(|mapping| mapping.offset() as u32)
}

#[test]
fn one_process_maps_each_of_its_pages_twice() {
    let (mut builder, pages) = (Timeline::builder(), COUNT / 2);
    (1..=COUNT).for_each(|time| map(&mut builder, time, 1, time % pages));
    let timeline = builder.build();
    for time in (1..=COUNT).step_by(3) {
        let before = time.checked_sub(pages).filter(|&before| before > 0);
        assert_eq!(mapped_at(&timeline, time - 1, 1, time % pages), before);
        assert_eq!(mapped_at(&timeline, time + pages - 1, 1, time % pages), Some(time));
    }
}

#[test]
fn each_process_maps_a_page_and_forks_the_next() {
    let mut builder = Timeline::builder();
    for pid in 1..=COUNT {
        map(&mut builder, pid, pid, pid);
        fork(&mut builder, pid, pid, pid + 1);
    }
    let timeline = builder.build();
    for pid in (1..=COUNT).step_by(3) {
        assert_eq!(mapped_at(&timeline, COUNT, pid, 1), Some(1));
        assert_eq!(mapped_at(&timeline, COUNT, pid, pid + 1), None);
    }
}

#[test]
fn one_process_maps_a_page_before_each_fork_and_each_child_maps_its_own() {
    let mut builder = Timeline::builder();
    for child in 2..=COUNT {
        map(&mut builder, child, 1, child);
        fork(&mut builder, child, 1, child);
        map(&mut builder, child, child, 0);
    }
    let timeline = builder.build();
    assert_eq!(mapped_at(&timeline, COUNT, 1, 0), None);
    for child in (2..=COUNT).step_by(5) {
        assert_eq!(mapped_at(&timeline, COUNT, child, 0), Some(child));
        assert_eq!(mapped_at(&timeline, COUNT, child, 2), Some(2));
        assert_eq!(mapped_at(&timeline, COUNT, child, child + 1), None);
    }
}

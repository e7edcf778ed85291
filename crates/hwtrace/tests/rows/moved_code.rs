//! Code that was copied onto other pages, at the addresses that it had.

use std::ops::Range;

use hwtrace::abi::{Body, CpuMode, FileIdentity, Misc, Mmap, MmapDetails, Record};
use hwtrace::{FileKind, Time, Timeline};

use crate::support::SERVER;

const HUGE: u64 = 2 << 20;
const PROGRAM: Range<u64> = 2 * HUGE + 0x1000..5 * HUGE + 0x5000;
const LIBRARY: Range<u64> = 100 * HUGE - 0x3000..103 * HUGE;

/// A path, addresses and an offset. A path that begins with `data:` is not executable.
type Step<'a> = (&'a str, Range<u64>, u64);

/// The file and the offset that an address has after these mappings.
fn after(steps: &[Step<'_>], address: u64) -> (String, u64) {
    let (mut builder, pid, tid) = (Timeline::builder(), SERVER.pid, SERVER.tid);
    for (path, Range { start, end }, offset) in steps.iter().cloned() {
        let (misc, path) =
            path.strip_prefix("data:").map_or((Misc::empty(), path), |it| (Misc::MMAP_DATA, it));
        let (length, path) = (end - start, path.as_bytes());
        let mmap = Mmap { pid, tid, start, length, offset, details: None, path };
        let mut record = Record::new(Body::Mmap(mmap));
        record.misc = misc | CpuMode::USER.into();
        builder.push(&record);
    }
    let timeline = builder.build();
    let mapping = timeline.mapping(timeline.user_address(pid, Time::MAX, address)).unwrap();
    (mapping.file().name().into(), mapping.offset() + (address - mapping.start()))
}

/// The same for the start of the last of some mappings, which follow a program's and a library's.
fn file(steps: &[(&str, Range<u64>)]) -> (String, u64) {
    let mut all = vec![("/bin/app", PROGRAM, 0x1000), ("/lib/big.so", LIBRARY, 0x2000)];
    all.extend(steps.iter().map(|(path, range)| (*path, range.clone(), 0)));
    after(&all, all[all.len() - 1].1.start)
}

#[test]
fn any_part_of_a_program_keeps_its_file() {
    let (page, huge) = (PROGRAM.start + 0x4000..PROGRAM.start + 0x5000, 3 * HUGE..5 * HUGE);
    assert_eq!(file(&[("//anon", PROGRAM)]), ("/bin/app".into(), 0x1000));
    assert_eq!(file(&[("/memfd:text (deleted)", page.clone())]), ("/bin/app".into(), 0x5000));
    let filled_first = [("data://anon", huge.clone()), ("//anon", huge)];
    assert_eq!(file(&filled_first), ("/bin/app".into(), HUGE));
    assert_eq!(file(&[("data://anon", page)]).0, "//anon");
    assert_eq!(file(&[("//anon", PROGRAM.start..PROGRAM.end + 0x1000)]).0, "//anon");
}

#[test]
fn a_memfd_is_a_binary_only_if_it_is_mapped_as_a_loader_does() {
    let [(read_execute, all), (shared, private)] = [(5, 7), (1, 2)];
    let kind = |protection, flags| {
        let (mut builder, pid, tid) = (Timeline::builder(), SERVER.pid, SERVER.tid);
        let file = FileIdentity::Inode { major: 0, minor: 1, inode: 9, generation: 0 };
        let (details, path) =
            (Some(MmapDetails { file, protection, flags }), b"/memfd:a (deleted)");
        let mmap = Mmap { pid, tid, start: HUGE, length: 0x1000, offset: 0, details, path };
        let mut record = Record::new(Body::Mmap(mmap));
        record.misc = CpuMode::USER.into();
        builder.push(&record);
        let timeline = builder.build();
        timeline.mapping(timeline.user_address(pid, Time::MAX, HUGE)).unwrap().file().kind()
    };
    assert_eq!(kind(read_execute, private), FileKind::User);
    assert!(kind(read_execute, shared).is_generated() && kind(all, private).is_generated());
}

#[test]
fn huge_pages_may_reach_beyond_a_programs_code() {
    for path in ["/anon_hugepage (deleted)", "/dev/hugepages/libhugetlbfs.tmp.a1 (deleted)"] {
        assert_eq!(file(&[(path, 2 * HUGE..6 * HUGE)]), ("/bin/app".into(), 0));
    }
    assert_eq!(file(&[("//anon", 2 * HUGE..7 * HUGE)]).0, "//anon");
}

#[test]
fn a_library_may_have_been_unloaded_so_it_needs_huge_pages_or_a_copy() {
    let (huge, page) = (100 * HUGE..102 * HUGE, 101 * HUGE..101 * HUGE + 0x1000);
    assert_eq!(file(&[("//anon", huge.clone())]), ("/lib/big.so".into(), 0x5000));
    let pieces = [("//anon", 100 * HUGE..101 * HUGE), ("//anon", huge), ("//anon", page.clone())];
    assert_eq!(file(&pieces), ("/lib/big.so".into(), HUGE + 0x5000));
    assert_eq!(file(&[("//anon", 0x1000..0x2000), ("//anon", page.clone())]).0, "/lib/big.so");

    for range in [page.clone(), LIBRARY, 99 * HUGE..103 * HUGE] {
        assert_eq!(file(&[("//anon", range)]).0, "//anon");
    }
    assert_eq!(file(&[("//anon", page.end..page.end + 0x1000), ("//anon", page)]).0, "//anon");
}

#[test]
fn a_hole_in_a_running_programs_code_is_filled() {
    let listed = |tail_offset| {
        let head = ("/bin/app", PROGRAM.start..3 * HUGE, 0x1000);
        let tail = ("/bin/app", 5 * HUGE..PROGRAM.end, tail_offset);
        after(&[head, ("//anon", 3 * HUGE..5 * HUGE, 0), tail], 4 * HUGE)
    };
    assert_eq!(listed(3 * HUGE), ("/bin/app".into(), 2 * HUGE));
    assert_eq!(listed(HUGE).0, "//anon");
}

//! Files that have no build id in their mappings.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use hwtrace::abi::{Body, CpuMode, FileIdentity, Mmap, MmapDetails, Record};
use hwtrace::symbols::{BuildId, FileOffset, Host};
use hwtrace::{Finder, Recording, Timeline};
use hwtrace_testkit::{Setup, Story, Task};

use crate::support::*;

const SECOND: u64 = 1_000_000_000;

fn mapping(Task { pid, tid }: Task, file: FileIdentity<'static>) -> Body<'static> {
    let details = Some(MmapDetails { file, protection: 5, flags: 2 });
    Body::Mmap(Mmap { pid, tid, start: BIAS, length: 0x2000, offset: 0, details, path: b"/app" })
}

/// An inode on the same device as a file.
fn beside(file: &fs::Metadata, inode: u64) -> FileIdentity<'static> {
    let packed = file.dev() as u32;
    let (major, minor) = (packed >> 8 & 0xfff, packed & 0xff | packed >> 20 << 8);
    FileIdentity::Inode { major, minor, inode, generation: 0 }
}

#[test]
fn only_the_file_that_ran_lends_names_and_code() {
    let root = tempfile::tempdir().unwrap();
    let path = |name| root.path().join(name);
    program("serve").elf().write_to(path("app"));
    fs::create_dir_all(path("proc/sys/kernel")).unwrap();
    let metadata = fs::metadata(path("app")).unwrap();
    let file = |inode| beside(&metadata, inode);

    // The client is in a container. The last record comes a minute after the mappings.
    let mut story = Story::default();
    story.at(1).record(SERVER, CpuMode::USER.into(), mapping(SERVER, file(metadata.ino())));
    story.record(CLIENT, CpuMode::USER.into(), mapping(CLIENT, file(metadata.ino() + 1)));
    story.at(100).spe(work_by(SERVER)).spe(work_by(CLIENT)).at(60 * SECOND).exit(SERVER);
    fs::write(path("perf.data"), story.finish().bytes()).unwrap();

    let functions_on = |host: &str, seconds_later| {
        fs::write(path("proc/sys/kernel/hostname"), host).unwrap();
        let written = SystemTime::now() + Duration::from_secs(seconds_later);
        File::open(path("perf.data")).unwrap().set_modified(written).unwrap();
        let finder = Finder::new().host(Host::rooted_at(root.path()));
        let recording = Recording::open(path("perf.data")).unwrap().with_finder(finder);
        for ip in operations(&recording).iter().map(|row| row.ip().unwrap()) {
            let location = recording.locate(ip).unwrap();
            assert_eq!(location.file_offset(), Some(FileOffset(0x1000)));
            assert_eq!(recording.code(ip).is_some(), location.symbol().is_some());
        }
        functions(&recording)
    };
    assert_eq!(functions_on("simulated", 61), ["serve", "?"]);
    assert_eq!(functions_on("another", 61), ["?", "?"]);
    // The file was then written in the middle of the recording.
    assert_eq!(functions_on("simulated", 30), ["?", "?"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_recording_with_no_date_is_dated_from_the_boot() {
    let (root, host) = (tempfile::tempdir().unwrap(), Host::new());
    let (name, app) = (host.name().unwrap(), root.path().join("app"));
    let Some(start) = host.clock_start() else {
        return assert!(fs::exists("/proc/self/timens_offsets").unwrap());
    };
    program("serve").elf().write_to(&app);
    let (metadata, now) = (fs::metadata(&app).unwrap(), start.elapsed().unwrap().as_nanos() as u64);
    fs::create_dir_all(root.path().join("proc/sys/kernel")).unwrap();
    fs::write(root.path().join("proc/sys/kernel/hostname"), &name).unwrap();

    let functions_if_mapped_at = |time| {
        let host = [name.clone(), host.release().unwrap()];
        let mut story = Story::new(Setup { host, ..Setup::default() });
        let file = beside(&metadata, metadata.ino());
        story.at(time).record(SERVER, CpuMode::USER.into(), mapping(SERVER, file));
        story.at(time + 100).spe(work_by(SERVER));
        let (bytes, finder) =
            (story.finish().bytes(), Finder::new().host(Host::rooted_at(root.path())));
        functions(&Recording::from_bytes(&bytes).unwrap().with_finder(finder))
    };
    assert_eq!(functions_if_mapped_at(now), ["serve"]);
    // perf's clock may run slow by as much as NTP can correct.
    assert_eq!(functions_if_mapped_at(now - now / 2000), ["serve"]);
    assert_eq!(functions_if_mapped_at(now - now / 1000 - 2 * SECOND), ["?"]);
}

/// The files that these inodes and generations at one path come to, by their build ids' bytes.
fn files(mapped: &[(u64, u64)], listed: &[u8]) -> Vec<Option<u8>> {
    let mut builder = Timeline::builder();
    listed.iter().for_each(|&id| builder.build_id(b"/app", BuildId::new(&[id; 20]).unwrap()));
    for &(inode, generation) in mapped {
        let file = FileIdentity::Inode { major: 8, minor: 1, inode, generation };
        builder.push(&Record::new(mapping(SERVER, file)));
    }
    let timeline = builder.build();
    let files = timeline.files().iter().filter(|file| file.name() == "/app");
    files.map(|file| file.build_id().map(|id| id.as_bytes()[0])).collect()
}

#[test]
fn an_inode_is_one_file_with_or_without_its_generation() {
    assert_eq!(files(&[(5, 0), (5, 77)], &[]), [None]);
    assert_eq!(files(&[(5, 0), (5, 77), (5, 78)], &[]), [None; 2]);
}

#[test]
fn a_listed_build_id_is_not_lent_to_another_file_at_the_path() {
    assert_eq!(files(&[(5, 0), (5, 77)], &[1]), [Some(1)]);
    assert_eq!(files(&[(5, 77), (6, 77)], &[1, 1]), [Some(1)]);
    assert_eq!(files(&[(5, 77), (6, 77)], &[1]), [None; 2]);
    assert_eq!(files(&[(5, 77), (6, 77)], &[1, 2]), [None; 2]);
}

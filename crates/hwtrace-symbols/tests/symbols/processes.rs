//! Files that only a running process leads to.

use std::os::unix::fs::{MetadataExt, symlink};

use hwtrace_symbols::{Evidence, Find, Inode, Provenance, Request};
use hwtrace_testkit::elf::Contents;

use crate::{keep::date, support::*};

/// A host that booted at 1000 s, with a process 7 from 1010 s that is process 1 of its container.
fn host(maps: &str) -> Tree {
    let host = Tree::new();
    host.put("proc/stat", "btime 1000\n");
    host.put("proc/7/stat", format!("7 (a) b) S{} 1000 0\n", " 0".repeat(18)));
    host.put("proc/7/status", "Name:\tapp\nNSpid:\t7\t1\n");
    host.put("proc/7/maps", maps);
    host
}

fn at(request: Request<'_>, seconds: u64) -> Request<'_> {
    request.recorded_here(true).provenance(Provenance::new().mapped_by(Some(date(seconds))))
}

#[test]
fn a_containers_program_has_its_containers_debug_file() {
    let host = host("1000-2000 r-xp 00001000 00:28 5    /srv/my app\n");
    let built = x86().build_id(&[1; 20]).function("main", 8);
    host.put("srv/my app", x86().build_id(&[2; 20]).function("hosts", 8).build().bytes());
    host.put("proc/7/root/srv/my app", built.clone().contents(Contents::Stripped).build().bytes());
    let debug = built.contents(Contents::DebugOnly).build();
    host.put(&format!("proc/7/root/usr/lib/debug/{}.debug", id_path(1)), debug.bytes());

    let request = at(Request::user(b"/srv/my app").build_id(id(1)), 2000);
    assert_eq!(name_at(&host.as_host().find(&request).unwrap(), 0x40_1000), Some("main"));
    assert!(host.as_host().find(&request.recorded_here(false)).is_err());
    assert!(host.as_host().find(&request.build_id(id(3))).is_err());
    assert!(host.as_symfs().find(&request).is_err());
}

#[test]
fn a_deleted_file_is_reached_by_any_link_that_the_process_has_to_it() {
    for link in ["map_files/1000-2000", "exe"] {
        let host = host("1000-2000 r-xp 00001000 00:01 5 /memfd:app (deleted)\n");
        let elf = x86().build_id(&[1; 20]).function("main", 8).build();
        host.put(&format!("proc/7/{link}"), elf.bytes());
        let request = at(Request::user(b"/memfd:app (deleted)").build_id(id(1)), 2000);
        assert_eq!(name_at(&host.as_host().find(&request).unwrap(), 0x40_1000), Some("main"));
    }
}

#[test]
fn without_an_id_it_must_be_the_recorded_inode_and_unchanged() {
    let host = host("");
    let file = host.put("proc/7/root/app", x86().function("main", 8).build().bytes());
    let (number, packed) = (file.metadata().unwrap().ino(), file.metadata().unwrap().dev() as u32);
    let device = (packed >> 8 & 0xfff, packed & 0xff | packed >> 20 << 8);
    host.put(
        "proc/7/maps",
        format!("1000-2000 r-xp 0 {:x}:{:x} {number} /app\n", device.0, device.1),
    );
    let evidence = |device, number, seconds| {
        let inode = Some(Inode { device, number, generation: None });
        let provenance = Provenance::new().inode(inode).mapped_by(Some(date(seconds)));
        let request = Request::user(b"/app").recorded_here(true).provenance(provenance);
        host.as_host().find(&request).ok()?.evidence()
    };
    assert_eq!(evidence(device, number, 1 << 33), Some(Evidence::Inode));
    assert_eq!(evidence(device, number + 1, 1 << 33), None);
    assert_eq!(evidence((0, device.1 + 1), number, 1 << 33), None);
    assert_eq!(evidence(device, number, 2000), None);
}

#[test]
fn a_jit_map_has_the_id_that_the_process_knows_itself_by() {
    let host = host("");
    let map = host.put("proc/7/root/tmp/perf-1.map", "10 10 inside\n");
    let name = |seconds| {
        let binary = host.as_host().find(&at(Request::jit(7), seconds)).ok()?;
        name_at(&binary, 0x10).map(String::from)
    };
    assert_eq!(name(2000).as_deref(), Some("inside"));
    // The process that has the id now began after that recording.
    assert_eq!(name(1005), None);
    std::fs::remove_file(&map).unwrap();
    symlink(host.put("secret", "10 10 secret\n"), map).unwrap();
    assert_eq!(name(2000), None);
}

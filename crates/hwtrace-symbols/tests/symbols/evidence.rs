//! What this host's files need in order to stand for a recording's that have no build id.

use std::time::{Duration, SystemTime};

use hwtrace_symbols::{ErrorKind, Find, KernelIdentity, Provenance, Request};

use crate::{
    kernel::{KALLSYMS, identity},
    support::*,
};

fn host() -> Tree {
    let host = Tree::running_kernel(1);
    host.put("proc/sys/kernel/hostname", "here\n");
    host.put("proc/stat", "cpu 1 2 3\nbtime 1000\n");
    host.put("proc/kallsyms", KALLSYMS);
    host.put("srv/app", x86().function("main", 8).build().bytes());
    host
}

fn at(seconds: u64) -> Provenance<'static> {
    Provenance::new().mapped_by(Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)))
}

/// Why the program is refused.
fn doubt(host: &Tree, provenance: Provenance<'_>) -> Option<String> {
    let request = Request::user(b"/srv/app").provenance(provenance);
    assert!(host.as_symfs().find(&request).is_ok());
    let error = host.as_host().find(&request).err()?;
    assert_eq!(error.kind(), ErrorKind::Unverified);
    Some(error.to_string())
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_needs_its_inode_an_age_that_fits_and_no_other_host() {
    use std::{fs::File, os::unix::fs::MetadataExt};

    use hwtrace_symbols::Inode;

    let host = host();
    let file = File::open(host.path("srv/app")).unwrap();
    let (metadata, generation) = (file.metadata().unwrap(), hwtrace_file::generation(&file));
    let packed = metadata.dev() as u32;
    let device = (packed >> 8 & 0xfff, packed & 0xff | packed >> 20 << 8);
    let inode = Inode { device, number: metadata.ino(), generation: generation.map(u64::from) };
    let with = |inode| at(1 << 33).inode(Some(inode));

    assert_eq!(doubt(&host, with(inode)), None);
    assert_eq!(doubt(&host, with(Inode { generation: None, ..inode }).host(Some("here"))), None);
    assert!(doubt(&host, with(inode).host(Some("there"))).unwrap().contains("`there`"));
    assert!(doubt(&host, at(2000).inode(Some(inode))).unwrap().contains("changed"));
    for (other, shows) in [
        (Inode { number: inode.number + 1, ..inode }, true),
        (Inode { device: (4000, 1), ..inode }, device.0 != 0),
        (Inode { generation: Some(1 << 40), ..inode }, generation.is_some()),
    ] {
        assert_eq!(doubt(&host, with(other)).is_some(), shows, "{other:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_id_is_not_believed_if_it_may_be_that_of_the_hosts_file_in_place_of_a_containers() {
    use std::os::unix::fs::MetadataExt;

    let (host, elf) = (host(), x86().build_id(&[7; 20]).build());
    host.put(&format!(".debug/{}/elf", id_path(7)), elf.bytes());
    let metadata = host.put("srv/app", elf.bytes()).metadata().unwrap();
    let is_found = |number, time, here| {
        let inode = hwtrace_symbols::Inode { device: (0, 50), number, generation: None };
        let request = Request::user(b"/srv/app").build_id(id(7)).recorded_here(here);
        host.as_host().find(&request.provenance(at(time).inode(Some(inode)))).is_ok()
    };
    let (own, other) = (metadata.ino(), metadata.ino() + 1);
    assert_eq!(is_found(other, 1 << 33, true), metadata.dev() >> 8 & 0xfff == 0);
    assert!(is_found(own, 1 << 33, true) && is_found(other, 1 << 33, false));
    // The same build was installed anew.
    assert!(is_found(other, 2000, true));
}

/// A host whose program has a build id, and the inode that a recording would have for it.
#[cfg(target_os = "linux")]
fn host_with_listed_program() -> (Tree, hwtrace_symbols::Inode) {
    use std::os::unix::fs::MetadataExt;

    let host = host();
    let metadata = host.put("srv/app", x86().build_id(&[7; 20]).build().bytes()).metadata();
    let (packed, number) = metadata.map(|it| (it.dev() as u32, it.ino())).unwrap();
    let device = (packed >> 8 & 0xfff, packed & 0xff | packed >> 20 << 8);
    (host, hwtrace_symbols::Inode { device, number, generation: None })
}

#[cfg(target_os = "linux")]
fn listed_doubt(host: &Tree, provenance: Provenance<'_>) -> Option<String> {
    let request = Request::user(b"/srv/app").build_id(id(7)).recorded_here(true);
    host.as_host().find(&request.provenance(provenance)).err().map(|error| error.to_string())
}

#[test]
#[cfg(target_os = "linux")]
fn an_id_is_not_believed_if_its_file_changed_during_the_recording() {
    let (host, inode) = host_with_listed_program();
    for (recording, header) in [("perf.data", "perf.data"), ("threads", "threads/data")] {
        let (header, recording) = (host.put(header, ""), host.path(recording));
        let doubt = |mapped, ended, inode| {
            let ended = SystemTime::UNIX_EPOCH + Duration::from_secs(ended);
            std::fs::File::open(&header).unwrap().set_modified(ended).unwrap();
            listed_doubt(&host, at(mapped).inode(inode).recording(Some(&recording)))
        };
        let future = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 60;
        assert!(doubt(2000, future, Some(inode)).unwrap().contains("while it was being recorded"));
        assert_eq!(doubt(2000, 3000, Some(inode)), None);
        assert_eq!(doubt(future, future + 1, Some(inode)), None);
        // The mapping had the id itself.
        assert_eq!(doubt(2000, future, None), None);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_cached_link_to_the_mapped_file_proves_its_id() {
    use std::fs;

    // The same build is made anew, and then the recording is copied, so that it looks younger.
    let (host, inode) = host_with_listed_program();
    let cached = host.put(&format!(".debug/{}/elf", id_path(7)), "");
    fs::rename(host.path("srv/app"), &cached).unwrap();
    fs::copy(&cached, host.path("srv/app")).unwrap();
    let provenance = at(1 << 33).inode(Some(inode));
    assert_eq!(listed_doubt(&host, provenance), None);

    fs::rename(&cached, host.path("elsewhere")).unwrap();
    fs::copy(host.path("elsewhere"), &cached).unwrap();
    assert_eq!(listed_doubt(&host, provenance).is_some(), inode.device.0 != 0);
}

#[test]
fn without_an_inode_a_program_must_lie_beside_the_recording() {
    let host = host();
    let (beside, above) = (host.put("srv/perf.data", ""), host.put("perf.data", ""));
    assert_eq!(doubt(&host, at(1 << 33).recording(Some(&beside))), None);
    for provenance in [
        Provenance::new(),
        at(1 << 33).recording(Some(&above)).host(Some("here")),
        at(1 << 33).recording(Some(&beside)).host(Some("there")),
        at(2000).recording(Some(&beside)),
    ] {
        assert!(doubt(&host, provenance).is_some(), "{provenance:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_new_link_is_no_change_but_a_write_with_an_old_date_is() {
    use std::{fs, thread};

    let host = host();
    let (app, recording) = (host.path("srv/app"), host.put("srv/perf.data", ""));
    let now = Provenance::new().mapped_by(Some(SystemTime::now())).recording(Some(&recording));
    thread::sleep(Duration::from_millis(30));
    fs::hard_link(&app, host.path("cached")).unwrap();
    assert_eq!(doubt(&host, now), None);

    fs::remove_file(host.path("cached")).unwrap();
    fs::write(&app, x86().function("other", 8).build().bytes()).unwrap();
    fs::File::open(&app).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(doubt(&host, now).unwrap().contains("changed"));
}

#[test]
fn the_running_kernel_stands_for_another_boots_only_with_its_build_id_and_an_anchor() {
    let host = host();
    host.put(&format!(".debug/{}/kallsyms", id_path(1)), KALLSYMS);
    let (unknown, unplaced) = (identity(0).build_id(None), KernelIdentity::new().build_id(id(1)));
    for (kernel, provenance, expected) in [
        (identity(0), at(999).host(Some("there")), true),
        (unknown, at(1001), true),
        (unknown, at(999), false),
        (unplaced, at(1001), true),
        (unplaced, at(999), false),
        (unplaced, at(1001).host(Some("there")), false),
    ] {
        let request = Request::kernel().kernel_identity(kernel).provenance(provenance);
        assert_eq!(
            host.as_host().find(&request.recorded_here(true)).is_ok(),
            expected,
            "{request:?}"
        );
    }
}

#[test]
fn a_module_that_was_rebuilt_lends_no_names() {
    let host = host();
    let file = host.put("xfs.ko", x86().relocatable().function("xfs_read", 8).build().bytes());
    let request = Request::module(b"/xfs.ko").kernel_identity(identity(0));
    let is_from_file =
        |time| host.as_host().find(&request.provenance(at(time))).unwrap().path() == Some(&*file);
    assert_eq!([is_from_file(1 << 33), is_from_file(2000)], [true, false]);

    let note = [[4u32, 20, 3].map(u32::to_ne_bytes).as_flattened(), b"GNU\0", &[9; 20]].concat();
    host.put("sys/module/xfs/notes/.note.gnu.build-id", note);
    let is_found = |byte| host.as_host().find(&request.build_id(id(byte))).is_ok();
    assert_eq!([is_found(9), is_found(8)], [true, false]);
}

#[test]
fn a_jit_map_must_be_of_the_recorded_boot() {
    let host = host();
    host.put("tmp/perf-7.map", "10 10 compiled\n");
    let request = Request::jit(7).recorded_here(true);
    let is_found = |time| host.as_host().find(&request.provenance(at(time))).is_ok();
    assert_eq!([is_found(1001), is_found(999)], [true, false]);
}

//! The build-id cache and archives, which are written to be read by a finder.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use hwtrace_symbols::{
    Archive, Binary, BuildIdCache, Evidence, Find, Inode, KernelIdentity, Provenance, Request,
};
use hwtrace_testkit::elf::{Contents, DwarfNames, ElfBuilder};

use crate::{frames::frames, support::*};

const MAIN: u64 = 0x40_1000;

pub(crate) fn date(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn program(name: &str) -> ElfBuilder {
    x86().function(name, 8).line(name, 0, "a.c", 3)
}

/// A machine with a stripped `/bin/app`, whose debug link leads to its debug file.
fn split(main: ElfBuilder, debug: ElfBuilder) -> Tree {
    let (tree, debug) = (Tree::new(), debug.contents(Contents::DebugOnly).build());
    tree.put("bin/.debug/app.dbg", debug.bytes());
    let main = main.contents(Contents::Stripped).debug_link("app.dbg", &debug);
    tree.put("bin/app", main.build().bytes());
    tree
}

fn with_inode(number: u64, started: u64) -> Request<'static> {
    let inode = Inode { device: (0, 40), number, generation: Some(9) };
    let provenance = Provenance::new().inode(Some(inode)).started(Some(date(started)));
    Request::user(b"/bin/app").provenance(provenance)
}

fn keep(request: &Request<'_>, machine: &Tree, home: &Tree) {
    let binary = machine.as_symfs().find(request).unwrap();
    BuildIdCache::new(home.path(".debug")).add(request, &binary).unwrap();
}

#[track_caller]
fn assert_is_whole(binary: &Binary, name: &str) {
    assert_eq!(name_at(binary, MAIN), Some(name));
    assert_eq!(frames(binary, MAIN), [format!("{name} /src/a.c:3")]);
    assert!(binary.code(hwtrace_symbols::LinkAddress(MAIN)).is_some());
}

#[test]
fn a_cached_program_has_its_debug_file_whatever_its_path() {
    let built = program("main").build_id(&[1; 20]);
    for debug in [built.clone(), program("main")] {
        let (machine, home) = (split(built.clone(), debug), Tree::new());
        keep(&Request::user(b"/bin/app").build_id(id(1)), &machine, &home);
        for path in [&b"/bin/app"[..], b"/memfd:app (deleted)", b"elsewhere"] {
            let found = home.as_host().find(&Request::user(path).build_id(id(1))).unwrap();
            assert_is_whole(&found, "main");
            assert_eq!(found.evidence(), Some(Evidence::BuildId));
        }
    }
}

#[test]
#[cfg(unix)]
fn the_cache_has_perfs_layout_and_holds_private_copies_only() {
    use std::os::unix::fs::MetadataExt;

    let (machine, home) = (Tree::new(), Tree::new());
    let source = machine.put("bin/app", program("main").build_id(&[1; 20]).build().bytes());
    let request = Request::user(b"/bin/app").build_id(id(1));
    keep(&request, &machine, &home);
    let entry = format!("bin/app/{}", "01".repeat(20));
    let link = fs::read_link(home.path(&format!(".debug/{}", id_path(1)))).unwrap();
    assert_eq!(link.to_str(), Some(&*format!("../../{entry}")));
    let copy = home.path(&format!(".debug/{entry}/elf"));
    for path in copy.ancestors().take(5) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
    }

    // perf leaves a link, which the next build may write through.
    fs::remove_file(&copy).unwrap();
    fs::hard_link(&source, &copy).unwrap();
    keep(&request, &machine, &home);
    fs::write(source, "another build").unwrap();
    assert_is_whole(&home.as_host().find(&request).unwrap(), "main");
}

#[test]
fn the_better_of_two_files_with_one_id_stays_and_a_damaged_copy_goes() {
    let (machine, home) = (Tree::new(), Tree::new());
    let request = Request::user(b"/bin/app").build_id(id(1));
    let whole = program("main").build_id(&[1; 20]);
    let stripped = whole.clone().contents(Contents::Stripped);
    home.put(&format!(".debug/{}/elf", id_path(1)), "damaged");
    for build in [&stripped, &whole, &stripped] {
        machine.put("bin/app", build.build().bytes());
        keep(&request, &machine, &home);
    }
    assert_is_whole(&home.as_host().find(&request).unwrap(), "main");
}

#[test]
#[cfg(target_os = "linux")]
fn an_unchanged_program_is_not_compared_again_but_any_write_is_noticed() {
    use std::os::unix::fs::{FileExt, MetadataExt};

    let (machine, home) = (Tree::new(), Tree::new());
    let bytes = program("main").section(".filler", &[7; 8192]).build().bytes().to_vec();
    let spot = bytes.windows(8192).position(|it| it == [7; 8192]).unwrap() + 4096;
    machine.put("bin/app", &bytes);
    let (app, now) = (machine.path("bin/app"), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let status = || fs::metadata(&app).unwrap();
    let copy_after = |seconds| {
        let (inode, started) = (status().ino(), now + seconds);
        keep(&with_inode(inode, started), &machine, &home);
        home.path(&format!(".debug/[hwtrace]/{started}000000/bin/app/{inode}.9/elf"))
    };
    let poke = |path: &std::path::Path, byte, keeps_time: bool| {
        let file = File::options().write(true).open(path).unwrap();
        let time = if keeps_time { file.metadata().unwrap().modified().unwrap() } else { date(1) };
        file.write_all_at(&[byte], spot as u64).unwrap();
        file.set_modified(time).unwrap();
    };
    let byte_after = |seconds| fs::read(copy_after(seconds)).unwrap()[spot];

    poke(&copy_after(0), 1, true);
    assert_eq!(byte_after(1), 7, "a young file is compared in full");
    poke(&copy_after(10_000), 2, false);
    assert_eq!(byte_after(10_001), 7, "a copy that was written to is not shared");
    // A disk with whole seconds may have every file compared.
    if status().ctime_nsec() != 0 {
        poke(&copy_after(10_002), 3, true);
        assert_eq!(byte_after(10_003), 3, "nothing shows a change, so that byte is not read");
    }
    let before = status().ctime_nsec();
    poke(&app, 4, true);
    while before != 0 && status().ctime_nsec() == before {
        poke(&app, 4, true);
    }
    assert_eq!(byte_after(10_004), 4);
}

#[test]
fn a_program_with_no_id_is_kept_for_its_inode_in_one_recording() {
    let home = Tree::new();
    for (started, name) in [(1, "old"), (2, "old"), (3, "new")] {
        keep(&with_inode(5, started), &split(program(name), program(name)), &home);
    }
    let find = |request| home.as_host().find(&request);
    for (started, name) in [(1, "old"), (2, "old"), (3, "new")] {
        let found = find(with_inode(5, started)).unwrap();
        assert_is_whole(&found, name);
        assert_eq!(found.evidence(), Some(Evidence::Saved));
    }
    assert!(find(with_inode(6, 1)).is_err() && find(with_inode(5, 4)).is_err());
    BuildIdCache::new(home.path(".debug")).remove(&with_inode(5, 1));
    assert!(find(with_inode(5, 1)).is_err() && find(with_inode(5, 2)).is_ok());
}

#[test]
fn a_saved_jit_map_goes_before_the_hosts_for_its_own_recording() {
    let host = Tree::new();
    host.put("tmp/perf-7.map", "10 10 host\n");
    let map = File::open(host.put("container/tmp/perf-1.map", "10 10 container\n")).unwrap();
    let request = Request::jit(7).provenance(Provenance::new().started(Some(date(1))));
    BuildIdCache::new(host.path(".debug")).add_jit_file(&request, &map).unwrap();
    for (started, name) in [(1, "container"), (2, "host")] {
        let provenance = Provenance::new().started(Some(date(started)));
        let request = Request::jit(7).recorded_here(true).provenance(provenance);
        assert_eq!(name_at(&host.as_host().find(&request).unwrap(), 0x10), Some(name));
    }
}

#[test]
fn debuginfods_downloads_are_used_but_not_with_a_symfs() {
    let built = program("main").build_id(&[1; 20]);
    let request = Request::user(b"/bin/app").build_id(id(1));
    for cache in [".cache/debuginfod_client", ".debuginfod_client_cache"] {
        let host = Tree::new();
        let put =
            |name, bytes: &[u8]| host.put(&format!("{cache}/{}/{name}", "01".repeat(20)), bytes);
        put("executable", b"");
        let kind = host.as_host().find(&request).unwrap_err().kind();
        assert_eq!(kind, hwtrace_symbols::ErrorKind::NotFound);
        put("executable", built.clone().contents(Contents::Stripped).build().bytes());
        put("debuginfo", built.clone().contents(Contents::DebugOnly).build().bytes());
        assert_is_whole(&host.as_host().find(&request).unwrap(), "main");
        assert!(host.as_symfs().find(&request).is_err());
    }
}

#[test]
fn an_archive_has_each_kind_of_debug_file() {
    let (plain, built) = (program("main"), program("main").build_id(&[1; 20]));
    for (main, debug, id) in
        [(&built, &built, id(1)), (&built, &plain, id(1)), (&plain, &plain, None)]
    {
        for files_at_path in [1, 2] {
            let (machine, archive) = (split(main.clone(), debug.clone()), Tree::new());
            let request = with_inode(5, 1).build_id(id);
            let binary = machine.as_symfs().find(&request).unwrap();
            let paths = vec![(&b"/bin/app"[..], None); files_at_path];
            Archive::new(archive.path(""), paths).add(&request, &binary).unwrap();
            assert_is_whole(&archive.as_symfs().find(&request).unwrap(), "main");
            assert_eq!(archive.path("bin/app").is_file(), files_at_path == 1);
        }
    }
}

#[test]
fn files_that_share_a_path_stay_apart_in_an_archive_and_none_stands_for_a_missing_one() {
    let (machine, directory) = (Tree::new(), Tree::new());
    let paths = [&b"/bin/app"[..], b"/bin/app (deleted)", b"/bin/../bin/app"];
    let archive = Archive::new(directory.path(""), paths.map(|path| (path, None)));
    let files = [(with_inode(5, 1), "five"), (with_inode(6, 1), "six")];
    for (request, name) in &files {
        machine.put("bin/app", program(name).build().bytes());
        archive.add(request, &machine.as_symfs().find(request).unwrap()).unwrap();
    }
    for (request, name) in &files {
        assert_is_whole(&directory.as_symfs().find(request).unwrap(), name);
    }
    assert!(directory.as_symfs().find(&with_inode(7, 1)).is_err());
}

#[test]
fn a_path_that_cannot_be_made_or_that_climbs_out_is_archived_within() {
    let directory = Tree::new();
    let long = format!("/{}", "n".repeat(300));
    let paths = [&b"/app"[..], b"/app/below", b"/../outside", long.as_bytes(), b"/"];
    let archive = Archive::new(directory.path("in"), paths.map(|path| (path, None)));
    for (byte, path) in (1..).zip(paths) {
        let request = Request::user(path).build_id(id(byte));
        let binary = load(&program("main").build_id(&[byte; 20]).build());
        archive.add(&request, &binary).unwrap();
        let finder = hwtrace_symbols::Finder::new().symfs(directory.path("in"));
        assert_is_whole(&finder.find(&request).unwrap(), "main");
    }
    assert_eq!(fs::read_dir(directory.path("")).unwrap().count(), 1);
}

#[test]
fn an_archive_has_the_vdso_the_vmlinux_and_modules() {
    let kernel = KernelIdentity::new().release(Some(RELEASE));
    for request in [Request::user(b"[vdso]"), Request::kernel(), Request::module(b"[snd]")] {
        for id in [id(1), None] {
            let (directory, request) = (Tree::new(), request.build_id(id).kernel_identity(kernel));
            let binary = load(&program("main").build_id(&[1; 20]).build());
            Archive::new(directory.path(""), []).add(&request, &binary).unwrap();
            assert_is_whole(&directory.as_symfs().find(&request).unwrap(), "main");
        }
    }
}

#[test]
fn a_file_with_two_paths_is_archived_for_both() {
    let (directory, files) = (Tree::new(), [(&b"/one"[..], id(1)), (b"/two", id(1))]);
    let [one, two] = files.map(|(path, id)| Request::user(path).build_id(id));
    let binary = load(&program("main").build_id(&[1; 20]).build());
    Archive::new(directory.path(""), files).add(&one, &binary).unwrap();
    assert_is_whole(&directory.as_symfs().find(&two).unwrap(), "main");
}

#[test]
fn the_file_that_dwz_shares_is_cached_and_archived_in_both_its_forms() {
    let sup =
        |is_shared, name: &str| [&[5, 0, is_shared], name.as_bytes(), &[0, 20], &[4; 20]].concat();
    let app = program("main").build_id(&[1; 20]).dwarf_names(DwarfNames::Supplementary);
    let common = x86().section(".debug_str", b"shared\0");
    let gnu = [&b"../common\0"[..], &[4; 20]].concat();
    for (app, common) in [
        (app.clone().section(".gnu_debugaltlink", &gnu), common.clone().build_id(&[4; 20])),
        (
            app.section(".debug_sup", &sup(0, "../common")),
            common.section(".debug_sup", &sup(1, "")),
        ),
    ] {
        let (machine, home, directory) = (Tree::new(), Tree::new(), Tree::new());
        machine.put("bin/app", app.build().bytes());
        machine.put("common", common.build().bytes());
        let request = Request::user(b"/bin/app").build_id(id(1));
        keep(&request, &machine, &home);
        let cached = home.as_host().find(&request).unwrap();
        Archive::new(directory.path(""), []).add(&request, &cached).unwrap();
        assert_eq!(
            frames(&directory.as_symfs().find(&request).unwrap(), MAIN),
            ["shared /src/a.c:3"]
        );
    }
}

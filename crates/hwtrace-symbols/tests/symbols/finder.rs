//! Finding programs, libraries, vDSOs and JIT maps.

use hwtrace_symbols::{BuildId, ErrorKind, Find, Host, KernelIdentity, Mapping, Request};
use hwtrace_testkit::elf::{Elf, Layout};

use crate::support::*;

fn app(id: u8) -> Elf {
    x86().build_id(&[id; 20]).function("main", 8).build()
}

fn request() -> Request<'static> {
    Request::user(b"/bin/app").build_id(id(1))
}

#[test]
fn prefers_the_recorded_path_then_the_cache_then_a_debug_file() {
    for finder in [Tree::as_host, Tree::as_symfs] {
        let tree = Tree::new();
        for place in [
            format!("usr/lib/debug/{}.debug", id_path(1)),
            format!(".debug/{}/debug", id_path(1)),
            format!(".debug/{}/elf", id_path(1)),
            "bin/app".into(),
        ] {
            let path = tree.put(&place, app(1).bytes());
            let binary = finder(&tree).find(&request()).unwrap();
            assert_eq!((binary.path(), binary.build_id()), (Some(&*path), id(1)));
        }
    }
}

#[test]
fn passes_over_the_wrong_build_and_otherwise_names_both_ids() {
    let tree = Tree::new();
    let path = tree.put("bin/app", app(2).bytes());
    let error = tree.as_symfs().find(&request()).unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::WrongBuildId, Some(&*path)));
    let (path, found, needed) = (path.display(), "02".repeat(20), "01".repeat(20));
    assert_eq!(
        error.to_string(),
        format!(
            "{path}: has build id {found}, but {needed} is needed; supply the file of that build"
        )
    );
    assert_eq!(tree.as_symfs().find(&request().build_id(None)).unwrap().build_id(), id(2));

    tree.put("bin/app", x86().build().bytes());
    assert!(tree.as_symfs().find(&request()).unwrap_err().to_string().contains("has no build id"));

    tree.put(&format!("cache/{}", id_path(1)), app(1).bytes());
    let finder = tree.as_symfs().build_id_cache(tree.path("cache"));
    assert_eq!(finder.find(&request()).unwrap().build_id(), id(1));
}

#[test]
fn finds_a_short_id_that_perf_padded() {
    let tree = Tree::new();
    let place = format!(".debug/.build-id/01/{}/elf", "01".repeat(15));
    tree.put(&place, x86().build_id(&[1; 16]).build().bytes());
    let padded = BuildId::new(&[&[1; 16][..], &[0; 4]].concat());
    let binary = tree.as_symfs().find(&request().build_id(padded)).unwrap();
    assert_eq!(binary.build_id(), BuildId::new(&[1; 16]));
}

#[test]
fn a_symfs_shuts_out_the_host() {
    let host = Tree::new();
    host.put("bin/app", app(1).bytes());
    host.put(&format!(".debug/{}/elf", id_path(1)), app(1).bytes());
    host.put("tmp/perf-7.map", "10 10 f");
    host.put("symfs/bin/other", app(1).bytes());
    let finder = host.as_host().symfs(host.path("symfs"));
    for request in [request(), Request::jit(7), Request::user(b"/bin/../../bin/app")] {
        let error = finder.find(&request.recorded_here(true)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.path().unwrap().starts_with(host.path("symfs")));
    }
    assert!(finder.find(&Request::user(b"/../x/../bin/other")).is_ok());
}

#[test]
fn a_deleted_files_successor_needs_the_build_id() {
    let tree = Tree::new();
    tree.put("bin/app", app(1).bytes());
    let deleted = Request::user(b"/bin/app (deleted)");
    assert!(tree.as_host().find(&deleted.build_id(id(1))).is_ok());
    assert!(tree.as_host().find(&deleted).unwrap_err().to_string().contains("deleted"));
    assert!(tree.as_symfs().find(&deleted).is_ok());
}

#[test]
fn says_why_a_file_is_unusable_in_one_line() {
    let tree = Tree::new();
    tree.put("bin/script", "#!/bin/sh\necho this is not an ELF file\n");
    tree.put("bin/empty", "");
    for (path, kind) in [
        ("/bin/script", ErrorKind::Malformed),
        ("/bin/empty", ErrorKind::Malformed),
        ("/bin", ErrorKind::Unreadable),
        ("/bin/script/below", ErrorKind::NotFound),
        ("/bin/two\nlines", ErrorKind::NotFound),
        ("[heap]", ErrorKind::NotFound),
    ] {
        let error = tree.as_host().find(&Request::user(path.as_bytes())).unwrap_err();
        assert_eq!((error.kind(), error.to_string().lines().count()), (kind, 1), "{error}");
    }
}

#[test]
#[cfg(unix)]
fn opens_only_regular_files() {
    let tree = Tree::new();
    let _socket = std::os::unix::net::UnixListener::bind(tree.path("socket")).unwrap();
    let error = tree.as_host().find(&Request::user(b"/socket")).unwrap_err();
    assert!(error.to_string().contains("not a regular file"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn paths_need_not_be_utf8() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let tree = Tree::new();
    app(1).write_to(tree.path("bin").join(OsStr::from_bytes(b"caf\xe9")));
    assert_eq!(tree.as_symfs().find(&Request::user(b"/bin/caf\xe9")).unwrap().build_id(), id(1));
}

#[test]
fn the_hosts_jit_map_is_only_for_its_own_recordings() {
    let tree = Tree::new();
    tree.put("tmp/perf-7.map", "10 10 compiled\n");
    assert_eq!(tree.as_host().find(&Request::jit(7)).unwrap_err().kind(), ErrorKind::NotFound);
    let here = tree.as_host().find(&Request::jit(7).recorded_here(true)).unwrap();
    assert_eq!(name_at(&here, 0x1f), Some("compiled"));
    assert_eq!(name_at(&tree.as_symfs().find(&Request::jit(7)).unwrap(), 0x10), Some("compiled"));
}

fn vdso() -> Elf {
    x86().pie(true).layout(Layout::Joined).build_id(&[5; 20]).function("__vdso_time", 8).build()
}

#[test]
fn finds_a_vdso_in_the_cache() {
    let tree = Tree::new();
    tree.put(&format!(".debug/{}/vdso", id_path(5)), vdso().bytes());
    for name in ["[vdso]", "[vdso32]", "[vdsox32]"] {
        let binary = tree.as_symfs().find(&Request::user(name.as_bytes()).build_id(id(5))).unwrap();
        let mapping = Mapping::new(0x7000, 0x1000, 0x7000);
        assert_eq!(resolve(&binary, mapping, 0x7204), Some(("__vdso_time", 4)));
    }
}

#[test]
fn uses_the_hosts_vdso_only_if_it_is_the_recorded_one() {
    let host = Tree::running_kernel(1);
    let end = 0x1000 + vdso().bytes().len();
    host.put(
        "proc/self/maps",
        format!("0-1000 r-xp 0 08:01 9 /a\n1000-{end:x} r-xp 0 00:00 0  [vdso]\n"),
    );
    host.put("proc/self/mem", [&[0; 0x1000][..], vdso().bytes()].concat());
    let (request, kernel) = (Request::user(b"[vdso]"), KernelIdentity::new());
    for (request, expected) in [
        (request, false),
        (request.build_id(id(5)), true),
        (request.build_id(id(6)).recorded_here(true), false),
        (request.recorded_here(true), true),
        (request.kernel_identity(kernel.build_id(id(1))), true),
        (request.kernel_identity(kernel.build_id(id(2))).recorded_here(true), false),
        (Request::user(b"[vdso32]").recorded_here(true), false),
    ] {
        assert_eq!(host.as_host().find(&request).is_ok(), expected, "{request:?}");
    }
}

#[test]
fn describes_the_host() {
    let tree = Tree::running_kernel(3);
    let host = Host::rooted_at(tree.path(""));
    assert_eq!((host.name(), host.kernel_build_id()), (None, id(3)));
    tree.put("proc/sys/kernel/hostname", "ada\n");
    assert_eq!((host.name(), host.release()), (Some("ada".into()), Some(RELEASE.into())));
}

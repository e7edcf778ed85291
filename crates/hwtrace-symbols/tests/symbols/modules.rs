//! Kernel modules, from a `.ko` or from kallsyms.

use std::fs;

use hwtrace_symbols::{ErrorKind, Find, Mapping, Request};
use hwtrace_testkit::elf::Elf;

use crate::{
    frames::frames,
    kernel::{KALLSYMS, SLIDE, identity},
    support::*,
};

const START: u64 = 0xffff_ffff_c000_2000;
const PATH: &str = "lib/modules/6.1.0-test/kernel/fs/xfs.ko";

fn module() -> Elf {
    x86()
        .relocatable()
        .build_id(&[9; 20])
        .init_function("xfs_init", 0x100)
        .variable("xfs_stats", 0x100)
        .function("xfs_read", 0x40)
        .function("xfs_write", 0x40)
        .line("xfs_init", 0, "super.c", 1)
        .line("xfs_write", 0, "file.c", 7)
        .build()
}

fn request(name: &str) -> Request<'_> {
    Request::module(name.as_bytes()).kernel_identity(identity(0))
}

fn mapping(start: u64) -> Mapping {
    Mapping::new(start, 0x1000, 0)
}

#[test]
fn a_modules_text_is_at_the_mappings_start() {
    let binary = load(&module());
    assert_eq!(resolve(&binary, mapping(START), START), Some(("xfs_read", 0)));
    assert_eq!(resolve(&binary, mapping(START), START + 0x44), Some(("xfs_write", 4)));
    assert_eq!(resolve(&binary, mapping(START), START + 0x80), None);
    assert_eq!(frames(&binary, 0x44), ["xfs_write /src/file.c:7"]);
    assert!(frames(&binary, 0).is_empty());
}

#[test]
fn finds_a_module_by_path_name_or_build_id() {
    let (absolute, compressed) = (format!("/{PATH}"), format!("/{PATH}.xz"));
    for (place, request) in [
        (PATH.into(), request(&absolute)),
        (PATH.into(), request("[xfs]")),
        (format!("usr/lib/debug/{PATH}"), request(&compressed)),
        (format!("usr/lib/debug/{PATH}.debug"), request(&compressed)),
        (format!(".debug/{}/elf", id_path(9)), request("[xfs]").build_id(id(9))),
    ] {
        let tree = Tree::new();
        let index = "kernel/fs/a.ko: kernel/xfs.ko\nkernel/fs/xfs.ko:\n";
        tree.put(&format!("lib/modules/{RELEASE}/modules.dep"), index);
        let path = tree.put(&place, module().bytes());
        assert_eq!(tree.as_symfs().find(&request).unwrap().path(), Some(&*path));
    }
}

#[test]
fn never_uses_the_hosts_modules_for_another_machine() {
    let (module, path) = (module(), format!("/{PATH}"));
    for (place, contents) in [(PATH, module.bytes()), ("proc/kallsyms", KALLSYMS.as_bytes())] {
        let host = Tree::running_kernel(1);
        host.put(place, contents);
        let on = |kernel| request(&path).kernel_identity(identity(0).build_id(kernel));
        for (request, expected) in [
            (on(id(1)), true),
            (on(id(2)).recorded_here(true), false),
            (on(None), false),
            (on(None).recorded_here(true), true),
            (on(id(2)).build_id(id(9)), place == PATH),
            (on(id(2)).build_id(id(8)), false),
        ] {
            assert_eq!(host.as_host().find(&request).is_ok(), expected, "{place} {request:?}");
        }
    }
}

#[test]
fn takes_modules_from_a_kallsyms_that_is_read_once() {
    let tree = Tree::new();
    let finder = tree.as_symfs().kallsyms(tree.put("kallsyms", KALLSYMS));
    let xfs = finder.find(&request("[xfs]")).unwrap();
    assert_eq!(resolve(&xfs, mapping(START), START + 0x44), Some(("xfs_write", 4)));
    assert_eq!(xfs.symbol_named("schedule"), None);

    fs::remove_file(tree.path("kallsyms")).unwrap();
    let (sound, start) = (finder.find(&request("/m/snd-pcm.ko.zst")).unwrap(), START - 0x1000);
    assert_eq!(resolve(&sound, mapping(start), start + 8), Some(("snd_pcm_open", 8)));
    assert_eq!(finder.find(&request("[ext4]")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn moves_a_module_that_kallsyms_lists_from_another_boot() {
    let tree = Tree::new();
    tree.put(&format!(".debug/{}/kallsyms", id_path(1)), KALLSYMS);
    let xfs = tree.as_symfs().find(&request("[xfs]").kernel_identity(identity(SLIDE))).unwrap();
    let start = START - 0x1000;
    assert_eq!(resolve(&xfs, Mapping::new(start, 0x4000, 0), start + 0x44), Some(("xfs_write", 4)));
}

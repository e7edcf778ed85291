//! Units in `.dwo` and `.dwp` files.

use std::fs;

use hwtrace_symbols::{Archive, Binary, ErrorKind, Find, LinkAddress, Request};
use hwtrace_testkit::elf::{Contents, ElfBuilder, SplitUnit};

use crate::support::*;

const START: u64 = 0x40_1000;

fn unit(version: u16) -> SplitUnit {
    SplitUnit { version, id: 0x1234_5678_9abc_def1, code: START..START + 0x20, depth: 1 }
}

fn program() -> ElfBuilder {
    x86().build_id(&[1; 20]).function("outer", 0x20)
}

fn tree(unit: &SplitUnit) -> Tree {
    let tree = Tree::new();
    tree.put("bin/app", unit.skeleton(program(), "/build", "obj/a.dwo").build().bytes());
    tree
}

fn open(tree: &Tree) -> Binary {
    tree.as_symfs().find(&Request::user(b"/bin/app")).unwrap()
}

fn functions(binary: &Binary) -> Vec<String> {
    let frames = binary.frames(LinkAddress(START + 0x18));
    frames.iter().filter_map(|frame| frame.function().map(String::from)).collect()
}

#[test]
fn a_unit_is_found_where_it_was_built_or_near_the_binary() {
    for unit in [unit(4), unit(5)] {
        for (place, file) in [
            ("build/obj/a.dwo", unit.object()),
            ("bin/obj/a.dwo", unit.object()),
            ("bin/a.dwo", unit.object()),
            ("bin/app.dwp", unit.package()),
            ("usr/lib/debug/bin/app.dwp", unit.package()),
        ] {
            let tree = tree(&unit);
            tree.put(place, file.bytes());
            let binary = open(&tree);
            assert_eq!(functions(&binary), ["inner", "outer"], "{place} {}", unit.version);
            assert!(binary.warnings().is_empty());
        }
    }
}

#[test]
fn a_package_serves_a_debug_file_and_a_cached_binary() {
    let (tree, unit) = (Tree::new(), unit(5));
    let debug = unit.skeleton(program().contents(Contents::DebugOnly), "/gone", "a.dwo").build();
    let stripped = program().contents(Contents::Stripped).build();
    tree.put(&format!(".debug/{}/elf", id_path(1)), stripped.bytes());
    tree.put(&format!("usr/lib/debug/{}.debug", id_path(1)), debug.bytes());
    for place in ["bin/app.dwp".into(), format!("usr/lib/debug/{}.dwp", id_path(1))] {
        let package = tree.put(&place, unit.package().bytes());
        let binary = tree.as_symfs().find(&Request::user(b"/bin/app").build_id(id(1))).unwrap();
        assert_eq!(functions(&binary), ["inner", "outer"], "{place}");
        drop(binary);
        fs::remove_file(package).unwrap();
    }
}

#[test]
fn an_archive_has_the_units() {
    for unit in [unit(4), unit(5)] {
        for (place, file) in [("build/obj/a.dwo", unit.object()), ("bin/app.dwp", unit.package())] {
            for files_at_path in [1, 2] {
                let (tree, directory) = (tree(&unit), Tree::new());
                tree.put(place, file.bytes());
                let request = Request::user(b"/bin/app").build_id(id(1));
                let files = vec![(&b"/bin/app"[..], None); files_at_path];
                Archive::new(directory.path(""), files).add(&request, &open(&tree)).unwrap();
                let archived = directory.as_symfs().find(&request).unwrap();
                assert_eq!(functions(&archived), ["inner", "outer"], "{place}");
            }
        }
    }
}

#[test]
fn a_file_of_another_build_is_passed_over() {
    for unit in [unit(4), unit(5)] {
        let (tree, stale) = (tree(&unit), SplitUnit { id: 7, ..unit.clone() });
        let package = tree.put("bin/app.dwp", stale.package().bytes());
        tree.put("build/obj/a.dwo", stale.object().bytes());
        let binary = open(&tree);
        assert!(functions(&binary).is_empty());
        let [warning] = &binary.warnings()[..] else { panic!() };
        assert_eq!((warning.kind(), warning.path()), (ErrorKind::WrongBuildId, Some(&*package)));

        tree.put("bin/a.dwo", unit.object().bytes());
        assert_eq!(functions(&open(&tree)), ["inner", "outer"]);
    }
}

#[test]
fn a_missing_file_is_reported_once_it_is_needed() {
    let tree = tree(&unit(5));
    let binary = open(&tree);
    assert_eq!(name_at(&binary, START), Some("outer"));
    assert!(binary.warnings().is_empty());
    assert!(functions(&binary).is_empty());
    assert_eq!(binary.warnings()[0].path(), Some(&*tree.path("build/obj/a.dwo")));
}

#[test]
fn a_damaged_file_is_reported() {
    let (tree, unit) = (tree(&unit(5)), unit(5));
    let mut bytes = unit.package().bytes().to_vec();
    let name = bytes.windows(5).position(|it| it == b"outer").unwrap();
    bytes[name - 1] = 0x7f;
    tree.put("bin/app.dwp", bytes);
    let binary = open(&tree);
    assert!(functions(&binary).is_empty());
    assert_eq!(binary.warnings()[0].kind(), ErrorKind::Malformed);
}

#[test]
fn the_depth_of_inlining_is_bounded() {
    for (depth, frames) in [(400, 401), (401, 0)] {
        let unit = SplitUnit { depth, ..unit(5) };
        let tree = tree(&unit);
        tree.put("bin/a.dwo", unit.object().bytes());
        assert_eq!(functions(&open(&tree)).len(), frames);
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_is_rewritten_meanwhile_is_noticed() {
    let tree = tree(&unit(5));
    let path = tree.put("bin/a.dwo", unit(5).object().bytes());
    let binary = open(&tree);
    assert_eq!((functions(&binary).len(), binary.changed_file()), (2, None));
    fs::write(&path, "short").unwrap();
    assert_eq!(binary.changed_file().unwrap().0, path);
}

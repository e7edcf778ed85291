//! Finding the debug information that was split from a binary.

use hwtrace_symbols::{Binary, Find, Request};
use hwtrace_testkit::elf::{Binding, Contents, DwarfNames, Elf, ElfBuilder};

use crate::{frames::frames, support::*};

fn program() -> ElfBuilder {
    x86().function("hidden", 8).binding(Binding::Local).line("hidden", 0, "a.c", 3).import("puts")
}

fn debug(builder: ElfBuilder) -> Elf {
    builder.contents(Contents::DebugOnly).build()
}

fn has_debug_file(binary: &Binary) -> bool {
    assert_eq!(name_at(binary, 0x40_1010), Some("puts@plt"));
    name_at(binary, 0x40_1000) == Some("hidden")
        && frames(binary, 0x40_1000) == ["hidden /src/a.c:3"]
}

/// Whether a stripped `/bin/app` gets its names and lines from `debug`, if that is at `place`.
fn uses(builder: &ElfBuilder, place: &str, debug: &Elf) -> bool {
    let tree = Tree::new();
    let path = tree.put("bin/app", builder.clone().contents(Contents::Stripped).build().bytes());
    tree.put(place, debug.bytes());
    let found = has_debug_file(&tree.as_symfs().find(&Request::user(b"/bin/app")).unwrap());
    assert_eq!(has_debug_file(&tree.as_host().open(path).unwrap()), found);
    found
}

#[test]
fn by_build_id_or_path() {
    let [right, wrong] = [1, 2].map(|id| program().build_id(&[id; 20]));
    for place in [
        &format!("usr/lib/debug/{}.debug", id_path(1)),
        &format!(".debug/{}/debug", id_path(1)),
        &format!(".debug/{}/elf", id_path(1)),
        "usr/lib/debug/bin/app.debug",
        "usr/lib/debug/bin/app",
    ] {
        assert!(uses(&right, place, &debug(right.clone())), "{place}");
        assert!(!uses(&right, place, &debug(wrong.clone())), "{place}");
        assert!(!uses(&right, place, &debug(program())), "{place}");
    }
}

#[test]
fn by_a_build_id_longer_than_perf_keeps() {
    let builder = program().build_id(&[1; 32]);
    let place = format!("usr/lib/debug/.build-id/01/{}.debug", "01".repeat(31));
    assert!(uses(&builder, &place, &debug(builder.clone())));
}

#[test]
fn by_debug_link_if_the_checksum_holds() {
    let (right, wrong) = (debug(program()), debug(program().label("extra")));
    let builder = program().debug_link("app.dbg", &right);
    for place in
        ["bin/app.dbg", "bin/.debug/app.dbg", "usr/lib/debug/bin/app.dbg", "usr/lib/debug/bin/app"]
    {
        assert!(uses(&builder, place, &right), "{place}");
        assert!(!uses(&builder, place, &wrong), "{place}");
    }
}

#[test]
fn the_file_that_dwz_shares_between_binaries() {
    for (link, place) in [
        ("/usr/lib/debug/.dwz/common", "usr/lib/debug/.dwz/common"),
        ("../common", "common"),
        ("/gone", &format!("usr/lib/debug/{}.debug", id_path(4))),
    ] {
        for (id, name) in [(4, "shared"), (5, "hidden")] {
            let link = [link.as_bytes(), &[0], &[4; 20]].concat();
            let app = program().dwarf_names(DwarfNames::Supplementary);
            let common = x86().build_id(&[id; 20]).section(".debug_str", b"shared\0");
            let tree = Tree::new();
            tree.put("bin/app", app.section(".gnu_debugaltlink", &link).build().bytes());
            tree.put(place, common.build().bytes());
            let binary = tree.as_symfs().find(&Request::user(b"/bin/app")).unwrap();
            assert_eq!(frames(&binary, 0x40_1000), [format!("{name} /src/a.c:3")]);
        }
    }
}

#[test]
fn that_file_in_the_form_of_dwarf_5() {
    let sup = |is_shared, name: &str, id| {
        [&[5, 0, is_shared], name.as_bytes(), &[0, 20], &[id; 20]].concat()
    };
    for (id, name, warnings) in [(4, "shared", 0), (5, "hidden", 1)] {
        let app = program().dwarf_names(DwarfNames::Supplementary);
        let common =
            x86().section(".debug_sup", &sup(1, "", id)).section(".debug_str", b"shared\0");
        let tree = Tree::new();
        tree.put("bin/app", app.section(".debug_sup", &sup(0, "../common", 4)).build().bytes());
        tree.put("common", common.build().bytes());
        let binary = tree.as_symfs().find(&Request::user(b"/bin/app")).unwrap();
        assert_eq!(frames(&binary, 0x40_1000), [format!("{name} /src/a.c:3")]);
        assert_eq!(binary.warnings().len(), warnings);
    }
}

#[test]
fn by_path_alone_if_the_segments_agree() {
    let place = "usr/lib/debug/bin/app.debug";
    assert!(uses(&program(), place, &debug(program())));
    assert!(!uses(&program(), place, &debug(program().padding(0x100))));
}

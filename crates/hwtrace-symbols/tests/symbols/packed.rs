//! MiniDebugInfo, compressed modules, and libraries in an APK.

use hwtrace_symbols::{Binary, ErrorKind, Find, LinkAddress, Mapping, Request};
use hwtrace_testkit::elf::packing::{apk, gzip, xz, zstd};
use hwtrace_testkit::elf::{Binding, Cfi, Contents, Elf, ElfBuilder, Layout, Machine};

use crate::support::*;

const START: u64 = 0x40_1000;

fn program() -> ElfBuilder {
    x86().build_id(&[1; 20]).function("hidden", 8).binding(Binding::Local).function("public", 8)
}

fn mini() -> ElfBuilder {
    x86().function("hidden", 8).padding(8).contents(Contents::DebugOnly)
}

fn with_mini(packed: &[u8]) -> Binary {
    load(&program().contents(Contents::Stripped).section(".gnu_debugdata", packed).build())
}

#[test]
fn mini_debug_info_adds_to_the_dynamic_symbols_and_the_unwind_tables() {
    let cfi = Cfi::new(Machine::X86_64).function(START..START + 8, []);
    let binary = with_mini(&xz(mini().section(".debug_frame", &cfi.debug_frame()).build().bytes()));
    assert_eq!([0, 8].map(|at| name_at(&binary, START + at)), [Some("hidden"), Some("public")]);
    assert_eq!(binary.unwind_module().unwrap().function_limit(START), Some(START + 8));
    assert!(binary.warnings().is_empty());
}

#[test]
fn unusable_mini_debug_info_gives_a_warning_and_no_names() {
    let whole = xz(mini().build().bytes());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let bomb = xz(mini().section(".zeros", &vec![0; 2 << 20]).build().bytes());
    for (packed, phrase) in [
        (&whole[..whole.len() - 30], ""),
        (&flipped, ""),
        (b"text", "not xz"),
        (&xz(b"text"), "no ELF file"),
        (&xz(b"\x7fELF"), "headers"),
        (&xz(mini().build_id(&[2; 20]).build().bytes()), "another build"),
        (&bomb, "the limit"),
    ] {
        let binary = with_mini(packed).with_path("/bin/app");
        assert_eq!([0, 8].map(|at| name_at(&binary, START + at)), [None, Some("public")]);
        let [warning] = &binary.warnings()[..] else { panic!("{phrase}") };
        let text = warning.to_string();
        assert!(
            text.starts_with("/bin/app: its .gnu_debugdata") && text.contains(phrase),
            "{text}"
        );
    }
}

#[test]
fn a_full_symbol_table_leaves_mini_debug_info_packed() {
    let binary = load(&program().section(".gnu_debugdata", b"damaged").build());
    assert_eq!((name_at(&binary, START), binary.warnings().len()), (Some("hidden"), 0));
}

#[test]
fn modules_may_be_compressed() {
    let module = program().relocatable().line("hidden", 0, "a.c", 3).build();
    for (suffix, pack) in [("xz", xz as fn(&[u8]) -> _), ("zst", zstd), ("gz", gzip)] {
        let (path, packed) = (format!("/lib/m.ko.{suffix}"), pack(module.bytes()));
        let request = Request::module(path.as_bytes()).build_id(id(1));
        // perf caches a module as it is.
        for place in [&path[1..], &format!(".debug/{}/elf", id_path(1))] {
            let tree = Tree::new();
            tree.put(place, &packed);
            let binary = tree.as_symfs().find(&request).unwrap();
            assert_eq!(name_at(&binary, 8), Some("public"));
            assert_eq!(binary.frames(LinkAddress(0))[0].line(), Some(3));

            tree.put(place, &packed[..packed.len() / 2]);
            assert_eq!(tree.as_symfs().find(&request).unwrap_err().kind(), ErrorKind::Malformed);
        }
    }
}

fn library(name: &str, id: u8) -> Elf {
    let builder = ElfBuilder::new(Machine::Aarch64).pie(true).layout(Layout::Lld);
    builder.build_id(&[id; 20]).function(name, 0x40).build()
}

#[test]
fn a_library_in_an_apk_is_found_by_name_or_by_offset() {
    let libraries = [library("first", 1), library("second", 2)];
    let entries: [(_, &[u8]); 4] = [
        ("lib/a.so", libraries[0].bytes()),
        ("lib/b.so", libraries[1].bytes()),
        ("classes.dex", b"dex\n"),
        ("lib/cut.so", b"\x7fELF"),
    ];
    let (archive, offsets) = apk(&entries, 0x1000);
    let tree = Tree::new();
    tree.put("base.apk", archive);
    let request = Request::user(b"/base.apk");
    let (whole, copy) = (tree.as_symfs().find(&request).unwrap(), Tree::new());
    hwtrace_symbols::Archive::new(copy.path(""), []).add(&request, &whole).unwrap();
    let archived = copy.as_symfs().find(&request).unwrap();
    for (index, name) in ["first", "second"].into_iter().enumerate() {
        let (text, bias) = (libraries[index].text(), 0x7000_0000);
        let address = libraries[index].address(name) + bias + 4;
        let mapping = Mapping::new(text.address + bias, text.length, text.offset + offsets[index]);
        for apk in [&whole, &archived] {
            assert_eq!(resolve(apk.mapped_by(mapping), mapping, address), Some((name, 4)));
        }

        let path = format!("/base.apk!/{}", entries[index].0);
        let request = Request::user(path.as_bytes()).build_id(id(index as u8 + 1));
        let named = tree.as_symfs().find(&request).unwrap();
        assert_eq!(resolve(&named, mapped(text, bias), address), Some((name, 4)));
    }
    let dex = Mapping::new(0x1000, 0x1000, offsets[2]);
    assert_eq!(resolve(whole.mapped_by(dex), dex, 0x1000), None);
    assert_eq!(whole.warnings()[0].path(), Some(&*tree.path("base.apk!/lib/cut.so")));

    let kind = |path: &str| {
        tree.as_symfs().find(&Request::user(path.as_bytes()).build_id(id(1))).unwrap_err().kind()
    };
    assert_eq!(kind("/base.apk!/lib/b.so"), ErrorKind::WrongBuildId);
    assert_eq!(kind("/base.apk!/lib/c.so"), ErrorKind::NotFound);
}

#[test]
fn a_damaged_apk_is_refused() {
    let (archive, _) = apk(&[("a.so", library("f", 1).bytes())], 0x1000);
    let mut too_many = archive.clone();
    too_many[archive.len() - 12] = 2;
    for bytes in [&archive[..archive.len() - 1], &too_many] {
        let tree = Tree::new();
        tree.put("base.apk", bytes);
        for path in [&b"/base.apk"[..], b"/base.apk!/a.so"] {
            let error = tree.as_symfs().find(&Request::user(path)).unwrap_err();
            assert!(error.to_string().contains("zip directory"), "{error}");
        }
    }
}

//! The logs of JIT compilers.

use hwtrace_symbols::{Binary, ErrorKind, Find, Inode, LinkAddress, Provenance, Request};
use hwtrace_testkit::JitDump;
use hwtrace_testkit::elf::{Cfi, CfiOp, Machine};
use proptest::prelude::*;

use crate::support::{Tree, name_at};

fn read(dump: &JitDump) -> Binary {
    Binary::from_jitdump(dump.bytes()).unwrap()
}

/// Each load's time, address and name.
fn loads(binary: &Binary) -> Vec<(u64, u64, &str)> {
    let loads = binary.jitdump().unwrap().loads().iter();
    loads
        .map(|it| (it.timestamp, it.address, name_at(binary, it.link_address.0).unwrap()))
        .collect()
}

fn link_address(binary: &Binary, load: usize, offset: u64) -> LinkAddress {
    LinkAddress(binary.jitdump().unwrap().loads()[load].link_address.0 + offset)
}

/// The file, line and column at an offset in the first function.
fn place(binary: &Binary, offset: u64) -> Option<(String, u32, Option<u32>)> {
    let frame = binary.frames(link_address(binary, 0, offset)).pop()?;
    assert_eq!((frame.function(), frame.is_inlined()), (Some("f"), false));
    Some((frame.file()?.into(), frame.line()?, frame.column()))
}

fn three() -> JitDump {
    JitDump::new(7)
        .load(1, 0x1000, "one", &[1; 16])
        .lines(0x2000, &[(0, 1, 0, b"two.js")])
        .load(2, 0x2000, "two", &[2; 16])
        .load(3, 0x3000, "three", &[3; 16])
}

#[test]
fn functions_at_one_address_keep_their_own_names_and_code_in_either_byte_order() {
    for is_big in [false, true] {
        let mut dump = JitDump::new(7);
        if is_big {
            dump.endian = hwtrace_abi::Endian::Big;
        }
        let dump = dump.load(10, 0x5000, "old", &[1, 2, 3]).load(15, 0x7000, "empty", &[]);
        let dump = dump.record(3, 16, |_| {}).record(9, 17, |out| _ = out.u64(0));
        let binary = read(&dump.load(20, 0x5000, "new", &[4, 5]).moved(30, 2, [0x5000, 0x6000], 2));
        assert_eq!(loads(&binary), [(10, 0x5000, "old"), (20, 0x5000, "new"), (30, 0x6000, "new")]);
        assert_eq!(binary.code(link_address(&binary, 0, 1)).unwrap(), [2, 3]);
        assert_eq!(binary.code(link_address(&binary, 2, 0)).unwrap(), [4, 5]);
        assert_eq!(binary.code(link_address(&binary, 0, 3)), None);
        assert!(binary.jitdump().unwrap().damage().is_none());
    }
}

#[test]
fn a_line_holds_up_to_the_next() {
    let entries: [(_, _, _, &[u8]); 3] =
        [(4, 10, 1, b"A.java"), (0x20, 30, 0, b"B.java"), (0x10, 20, 0, b"\xff")];
    let binary = read(&JitDump::new(7).lines(0x5000, &entries).load(1, 0x5000, "f", &[0; 0x30]));
    assert_eq!(place(&binary, 3), None);
    assert_eq!(place(&binary, 0xf), Some(("A.java".into(), 10, None)));
    assert_eq!(place(&binary, 0x10), Some(("B.java".into(), 20, None)));
    assert_eq!(place(&binary, 0x2f), Some(("B.java".into(), 30, None)));
}

#[test]
fn lines_that_were_shifted_for_perf_are_put_back() {
    let with_lines = |padding, machine, first| {
        let mut dump = JitDump::new(7);
        (dump.padding, dump.machine) = (padding, machine);
        let dump = dump.lines(0x5000, &[(first, 1, 5, b"a.js"), (first + 8, 2, 6, b"a.js")]);
        read(&dump.load(1, 0x5000, "f", &[0; 0x80]))
    };
    let (v8, x86, x86_64) = (0xdead_beef, 3, 62);
    assert_eq!(place(&with_lines(v8, x86_64, 0x43), 11), Some(("a.js".into(), 2, Some(6))));
    assert_eq!(place(&with_lines(v8, x86, 0x34), 7), Some(("a.js".into(), 1, Some(5))));
    assert_eq!(place(&with_lines(0, x86_64, 0x40), 8), Some(("a.js".into(), 2, None)));
    assert_eq!(place(&with_lines(0, x86_64, 0x44), 8), None);
}

#[test]
fn stray_memory_in_place_of_v8s_script_gives_way_to_the_script_in_the_name() {
    let stray = b"\xbc\xca\0\0\0\0\x07.js";
    let source = |name| {
        let mut dump = JitDump::new(7);
        dump.padding = 0xdead_beef;
        let dump = dump.lines(0x5000, &[(0x40, 1, 5, stray), (0x48, 2, 6, stray)]);
        let binary = read(&dump.load(1, 0x5000, name, &[0; 0x20]));
        let frame = binary.frames(link_address(&binary, 0, 9)).pop()?;
        Some((frame.file()?.to_owned(), frame.line()?))
    };
    assert_eq!(source("JS:*get x /my app.js:1:17"), Some(("/my app.js".into(), 2)));
    assert_eq!(source("JS:*inliner /another/script.js:1:17"), None);
}

#[test]
fn unwind_tables_belong_to_the_next_function_alone() {
    let cfi = Cfi::new(Machine::X86_64).function(0x5000..0x500b, [(0, CfiOp::Cfa(7, 8))]);
    let dump = JitDump::new(7).unwinding(&cfi.eh_frame(0x5010), &[1; 20]);
    let dump = dump.load(1, 0x5000, "f", &[0; 11]).load(2, 0x5000, "g", &[0; 11]);
    let binary = read(&dump.unwinding(&[], &[1; 20]).load(3, 0x5000, "h", &[0; 11]));
    let module = |load| binary.jitdump().unwrap().unwind_module(link_address(&binary, load, 4));
    let (tables, address) = module(0).unwrap();
    assert_eq!((address, tables.function_limit(address)), (0x5004, Some(0x500b)));
    assert!(module(1).is_none() && module(2).is_none());
}

#[test]
fn a_cut_loses_only_the_last_record() {
    let bytes = three().bytes();
    let binary = Binary::from_jitdump(bytes[..bytes.len() - 1].to_vec()).unwrap();
    assert_eq!(loads(&binary), [(1, 0x1000, "one"), (2, 0x2000, "two")]);
    let damage = binary.jitdump().unwrap().damage().unwrap().to_string();
    assert!(damage.contains(&format!("cut off at byte {}", bytes.len() - 78)), "{damage}");

    for bytes in [&bytes[..39], &bytes[1..]] {
        assert_eq!(Binary::from_jitdump(bytes.to_vec()).unwrap_err().kind(), ErrorKind::Malformed);
    }
}

#[test]
fn a_wrong_size_loses_only_its_own_record() {
    let (first_load, lines) = (40, 40 + 76);
    for (record, kept) in [(first_load, &["two", "three"][..]), (lines, &["one", "two", "three"])] {
        for size in [0, 15, 150, u32::MAX] {
            let mut bytes = three().bytes();
            bytes[record + 4..][..4].copy_from_slice(&size.to_le_bytes());
            let binary = Binary::from_jitdump(bytes).unwrap();
            assert_eq!(Vec::from_iter(loads(&binary).iter().map(|it| it.2)), kept, "{size}");
            assert!(binary.jitdump().unwrap().damage().is_some());
        }
    }
}

#[test]
fn it_is_sought_at_its_path_and_must_have_its_inode() {
    let tree = Tree::new();
    let path = tree.put("srv/jit-7.dump", three().bytes());
    let request = Request::jitdump(b"/srv/jit-7.dump");
    assert_eq!(tree.as_host().find(&request).unwrap().path(), Some(&*path));

    let inode = Inode { device: (1, 1), number: u64::MAX, generation: None };
    let other = request.provenance(Provenance::new().inode(Some(inode)));
    assert_eq!(tree.as_host().find(&other).unwrap_err().kind(), ErrorKind::Unverified);
    assert_eq!(loads(&tree.as_symfs().find(&other).unwrap()).len(), 3);

    let deleted = Request::jitdump(b"/srv/jit-7.dump (deleted)");
    assert_eq!(tree.as_host().find(&deleted).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(tree.as_symfs().find(&deleted).is_ok());
}

proptest! {
    #[test]
    fn whatever_is_loaded_has_its_code(changes in prop::collection::vec((40..325usize, any::<u8>()), 1..6)) {
        let mut bytes = three().bytes();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        let binary = Binary::from_jitdump(bytes).unwrap();
        for load in binary.jitdump().unwrap().loads() {
            prop_assert_eq!(binary.code(load.link_address).unwrap().len() as u64, load.size);
            prop_assert!(binary.frames(load.link_address).len() <= 1);
        }
    }
}

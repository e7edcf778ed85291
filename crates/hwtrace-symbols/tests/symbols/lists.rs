//! JIT maps, callers' own lists, and build ids.

use std::collections::HashSet;

use hwtrace_symbols::{Binary, BuildId, FileOffset, LinkAddress, Mapping};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn reads_a_jit_map() {
    let text = "\u{feff}1000 100 old code\r\nnonsense\n\n0x1040 0x10 int Map@get(key)\n2000 10\n3000 8 last";
    let binary = Binary::from_perf_map(text);
    let mapping = Mapping::new(0x1000, 0x4000, 0x1000);
    assert_eq!(resolve(&binary, mapping, 0x103f), Some(("old code", 0x3f)));
    assert_eq!(resolve(&binary, mapping, 0x1041), Some(("int Map@get(key)", 1)));
    assert_eq!(resolve(&binary, mapping, 0x1050), Some(("old code", 0x50)));
    assert_eq!(resolve(&binary, mapping, 0x2000), None);
    assert_eq!(resolve(&binary, mapping, 0x3007), Some(("last", 7)));
}

#[test]
fn lines_may_end_in_any_way() {
    for ending in ["\n", "\r\n", "\r", "\r\r\n"] {
        let map = Binary::from_perf_map(["1000 10 one", "0X10A0 10 and two", ""].join(ending));
        let list = ["1000 T one", "10a0 t two\t[xfs]", "10b0 t three\t[xfs]"].join(ending);
        let list = Binary::from_kallsyms(list).unwrap();
        assert_eq!([0x1008, 0x10a8].map(|at| name_at(&map, at)), [Some("one"), Some("and two")]);
        assert_eq!([0x1008, 0x10a8].map(|at| name_at(&list, at)), [Some("one"), Some("two")]);
        assert!(list.module(b"xfs").is_some());
    }
}

#[test]
fn a_line_whose_number_is_no_number_is_skipped() {
    let text = "1000 10 sound\n10000000000001000 10 long\n+1000 10 signed\n0x 2000 empty\n";
    assert_eq!(name_at(&Binary::from_perf_map(text), 0x1000), Some("sound"));
}

#[test]
fn symbols_are_keys_by_identity_and_not_by_name() {
    let binary = Binary::from_perf_map("10 8 twin\n20 8 twin\n");
    let found = [0x10, 0x14, 0x20].map(|address| binary.symbol(LinkAddress(address)).unwrap());
    assert_eq!(HashSet::from(found).len(), 2);
}

#[test]
fn places_a_list_of_symbols() {
    let symbols = [(0x5020, 0x10, "_Z1bv"), (0x5000, 0, "a")];
    let list =
        || Binary::from_symbols(symbols.map(|(at, size, name)| (LinkAddress(at), size, name)));
    let mapping = Mapping::new(0x70_0000, 0x2000, 0x3000);
    assert_eq!(resolve(&list(), mapping, 0x501f), Some(("a", 0x1f)));

    let by_offset = list().with_file_offset(FileOffset(0x4000), LinkAddress(0x5000));
    assert_eq!(resolve(&by_offset, mapping, 0x70_1024), Some(("b()", 4)));

    let by_start = list().with_mapping_start(LinkAddress(0x5000));
    assert_eq!(resolve(&by_start, mapping, 0x70_0024), Some(("b()", 4)));
    assert_eq!(by_start.link_address(mapping, 0x70_2000), None);
}

#[test]
fn build_ids_match_through_padding_and_truncation() {
    assert_eq!((BuildId::new(&[]), BuildId::new(&[0; 20])), (None, None));
    let short = BuildId::new(&[0xab, 0x01]).unwrap();
    assert_eq!((short.to_string().as_str(), short.as_bytes()), ("ab01", &[0xab, 1][..]));
    assert!(short.matches(&BuildId::new(&[0xab, 1, 0, 0]).unwrap()));
    assert!(!short.matches(&BuildId::new(&[0xab, 1, 0, 1]).unwrap()));
    assert_eq!(load(&x86().build_id(&[7; 32]).build()).build_id(), id(7));
    assert_eq!(load(&x86().build()).build_id(), None);
}

fn covers(&(start, size): &(u64, u64), address: u64) -> bool {
    (start..start + size).contains(&address)
}

proptest! {
    /// It has many blocks, with runs of aliases across their bounds.
    #[test]
    fn a_long_kallsyms_gives_each_address_to_the_last_symbol_before_it(
        lines in prop::collection::vec((1..120u64, any::<bool>()), 1..400),
    ) {
        let line = |(n, &(address, is_in_module)): (usize, &(u64, bool))| {
            format!("{:016x} t s{n:03}{}\n", address * 2, if is_in_module { "\t[m]" } else { "" })
        };
        let all = Binary::from_kallsyms(lines.iter().enumerate().map(line).collect::<String>()).unwrap();
        let module = all.module(b"m");
        for address in 0..250 {
            let start = lines.iter().map(|it| it.0).filter(|it| it * 2 <= address).max();
            let first = |only_module: bool| {
                let fits = |it: &(u64, bool)| Some(it.0) == start && (it.1 || !only_module);
                lines.iter().position(fits).map(|n| format!("s{n:03}"))
            };
            prop_assert_eq!(name_at(&all, address).map(String::from), first(false));
            prop_assert_eq!(module.as_ref().and_then(|it| name_at(it, address)).map(String::from), first(true));
        }
        let last = all.symbol(LinkAddress(250)).unwrap();
        prop_assert_eq!(all.symbol_named(last.name()), Some(last));
    }

    #[test]
    fn later_lines_of_a_jit_map_win(lines in prop::collection::vec((0..64u64, 0..32u64), 0..12)) {
        let text = (0..).zip(&lines).map(|(n, (start, size))| format!("{start:x} {size:x} {n}\n"));
        let binary = Binary::from_perf_map(text.collect::<String>());
        for address in 0..100 {
            let last = lines.iter().rposition(|line| covers(line, address));
            prop_assert_eq!(name_at(&binary, address).map(|n| n.parse().unwrap()), last);
        }
    }

    #[test]
    fn the_innermost_symbol_wins(list in prop::collection::vec((0..64u64, 1..32u64), 0..12)) {
        let symbols = list.iter().map(|&(start, size)| (LinkAddress(start), size, "f"));
        let binary = Binary::from_symbols(symbols);
        for address in 0..100 {
            let around = list.iter().copied().filter(|symbol| covers(symbol, address));
            let innermost = around.min_by_key(|&(start, size)| (address - start, size));
            let found = binary.symbol(LinkAddress(address));
            prop_assert_eq!(found.map(|it| (it.address().0, it.size().unwrap())), innermost);
        }
    }
}

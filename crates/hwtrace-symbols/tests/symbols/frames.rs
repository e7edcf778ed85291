//! Source lines and inlined calls.

use std::thread;

use hwtrace_symbols::{Binary, Error, Finder, Frame, LinkAddress};
use hwtrace_testkit::elf::{Compression, Contents, DwarfNames, ElfBuilder, Machine};

use crate::support::*;

pub(crate) fn program(machine: Machine) -> ElfBuilder {
    ElfBuilder::new(machine)
        .function("plain", 0x10)
        .function("main", 0x40)
        .line("main", 0, "main.c", 10)
        .line("main", 0x10, "list.h", 20)
        .line("main", 0x18, "lock.h", 30)
        .line("main", 0x20, "main.c", 0)
        .inlined("main", 0x10..0x20, "_Z4pushi", "main.c", 11)
        .inlined("main", 0x18..0x20, "lock", "list.h", 21)
}

pub(crate) fn frames(binary: &Binary, address: u64) -> Vec<String> {
    let describe = |frame: Frame| {
        let (function, file) = (frame.function().unwrap(), frame.file().unwrap());
        let line = frame.line().map_or("?".into(), |line| line.to_string());
        format!("{function} {file}:{line}{}", if frame.is_inlined() { " inlined" } else { "" })
    };
    binary.frames(LinkAddress(address)).into_iter().map(describe).collect()
}

fn check(binary: &Binary, main: u64) {
    assert_eq!(frames(binary, main + 0xf), ["main /src/main.c:10"]);
    assert_eq!(
        frames(binary, main + 0x18),
        ["lock /src/lock.h:30 inlined", "push(int) /src/list.h:21 inlined", "main /src/main.c:11"]
    );
    assert_eq!(frames(binary, main + 0x20), ["main /src/main.c:?"]);
    for outside in [main - 1, main + 0x40, u64::MAX] {
        assert_eq!(binary.frames(LinkAddress(outside)), []);
    }
}

#[test]
fn reads_lines_and_inlined_calls_on_every_machine() {
    for machine in Machine::ALL {
        for builder in [program(machine), program(machine).relocatable()] {
            let [zlib, zstd] =
                [Compression::Zlib, Compression::Zstd].map(|it| builder.clone().compression(it));
            for elf in [builder.build(), zlib.build(), zstd.build()] {
                check(&load(&elf), elf.address("main"));
            }
        }
    }
}

#[test]
fn the_symbol_table_names_a_function_that_dwarf_does_not() {
    let elf = program(Machine::X86_64).dwarf_names(DwarfNames::None).build();
    check(&load(&elf), elf.address("main"));
}

#[test]
fn threads_share_a_binary() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Binary, Finder, Error)>();

    let elf = program(Machine::X86_64).build();
    let binary = load(&elf);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                check(&binary, elf.address("main"));
                assert_eq!(name_at(&binary, elf.address("main")), Some("main"));
            });
        }
    });
}

#[test]
fn takes_a_debug_file_from_the_caller() {
    let part = |id, contents| program(Machine::Arm).build_id(&[id; 20]).contents(contents).build();
    let stripped = part(1, Contents::Stripped);
    let (binary, main) = (load(&stripped), stripped.address("main"));
    assert_eq!(binary.frames(LinkAddress(main)), []);

    let debug = |id| part(id, Contents::DebugOnly).bytes().to_vec();
    check(&binary.with_debug_file(debug(1)).unwrap(), main);
    assert!(load(&stripped).with_debug_file(debug(2)).is_err());
}

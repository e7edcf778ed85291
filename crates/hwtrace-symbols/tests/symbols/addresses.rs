//! From a mapping and a run-time address to a symbol.

use hwtrace_symbols::{LinkAddress, Mapping};
use hwtrace_testkit::elf::{Contents, ElfBuilder, Layout, Machine};

use crate::support::*;

const BIAS: u64 = 0x5555_0000;
const LAYOUTS: [Layout; 3] = [Layout::Gnu, Layout::Joined, Layout::Lld];

fn program(machine: Machine, layout: Layout) -> ElfBuilder {
    ElfBuilder::new(machine)
        .layout(layout)
        .function("first", 0x20)
        .function("second", 0x30)
        .variable("counter", 8)
        .zeroed_variable("buffer", 0x5000)
}

#[test]
fn resolves_code_and_data_on_every_machine_and_layout() {
    for (machine, layout) in Machine::ALL.into_iter().flat_map(|m| LAYOUTS.map(|l| (m, l))) {
        for bias in [0, BIAS] {
            let elf = program(machine, layout).pie(bias != 0).build();
            let binary = load(&elf);
            for (segment, name, offset) in [
                (elf.text(), "first", 0),
                (elf.text(), "first", 0x1f),
                (elf.text(), "second", 0),
                (elf.data(), "counter", 7),
                (elf.data(), "buffer", 0),
                (elf.data(), "buffer", 0x4fff),
            ] {
                let found =
                    resolve(&binary, mapped(segment, bias), bias + elf.address(name) + offset);
                assert_eq!(found, Some((name, offset)), "{machine:?} {layout:?}");
            }
            assert_eq!(name_at(&binary, elf.address("second") + 0x30), None);
        }
    }
}

#[test]
fn tells_apart_segments_that_share_a_file_page() {
    let elf = program(Machine::Aarch64, Layout::Lld).pie(true).build();
    let (binary, text, data) = (load(&elf), mapped(elf.text(), BIAS), mapped(elf.data(), BIAS));
    assert_eq!((text.offset(), text.length()), (data.offset(), data.length()));
    assert_eq!(binary.link_address(text, BIAS + 0x1200), Some(LinkAddress(0x1200)));
    assert_eq!(binary.link_address(data, BIAS + 0x2250), Some(LinkAddress(0x2250)));
}

#[test]
fn follows_a_mapping_that_was_split() {
    let elf = x86().pie(true).function("long", 0x3000).build();
    let tail = Mapping::new(BIAS + 0x3000, 0x1000, 0x3000);
    assert_eq!(resolve(&load(&elf), tail, BIAS + 0x3010), Some(("long", 0x2010)));
}

#[test]
fn sees_data_through_the_loaders_mapping_of_the_whole_image() {
    let elf = program(Machine::Aarch64, Layout::Joined).pie(true).build();
    let (binary, whole) = (load(&elf), Mapping::new(BIAS, 0x7000, 0));
    for name in ["second", "counter", "buffer"] {
        assert_eq!(resolve(&binary, whole, BIAS + elf.address(name)), Some((name, 0)));
    }
}

#[test]
fn a_debug_file_alone_is_enough() {
    for layout in LAYOUTS {
        let builder = program(Machine::X86_64, layout).function("long", 0x3000).pie(true);
        let elf = builder.contents(Contents::DebugOnly).build();
        let binary = load(&elf);
        for (segment, name) in [(elf.text(), "second"), (elf.data(), "counter")] {
            let found = resolve(&binary, mapped(segment, BIAS), BIAS + elf.address(name));
            assert_eq!(found, Some((name, 0)), "{layout:?}");
        }
    }
}

#[test]
fn addresses_outside_the_image_have_no_link_address() {
    let elf = program(Machine::X86_64, Layout::Gnu).build();
    let (binary, text) = (load(&elf), mapped(elf.text(), 0));
    assert_eq!(binary.link_address(text, text.start() - 1), None);
    assert_eq!(binary.link_address(text, text.start() + 0x10_0000), None);
    assert_eq!(binary.link_address(Mapping::new(0, u64::MAX, u64::MAX), u64::MAX), None);
}

#[test]
fn a_bias_overrides_the_mapping() {
    let elf = program(Machine::X86_64, Layout::Lld).pie(true).build();
    let binary = load(&elf).with_bias(BIAS);
    let found = resolve(&binary, Mapping::new(0, 0, 0), BIAS + elf.address("second"));
    assert_eq!(found, Some(("second", 0)));
}

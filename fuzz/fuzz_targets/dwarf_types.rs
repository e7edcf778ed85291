//! The input is an ELF file, whose DWARF names what its first instructions and its data touch.

#![no_main]

use hwtrace::data::{AuxKind, BareTrace};
use hwtrace::spe::{CodeAddress, DataAddress, Operation, Record};
use hwtrace::symbols::Binary;
use hwtrace::{Counter, Recording};
use hwtrace_analysis::FieldFinder;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(binary) = Binary::from_elf(input.to_vec()) else { return };
    let mut trace = Vec::new();
    for offset in 0..64 {
        let load = Record::default().with_operation(Operation::LOAD);
        let load = load.with_pc(CodeAddress::new(0x40_1000 + offset, 0));
        for address in [0x40_2000 + 4 * offset, 0x7f00_0000] {
            load.with_data_address(DataAddress::new(address))
                .with_counter(Counter(1))
                .encode(&mut trace);
        }
    }
    let data = BareTrace::from_bytes(&trace).into_perf_data(AuxKind::ARM_SPE).unwrap();
    let recording = Recording::new(data).with_binary("app", binary, 0);
    let mut finder = FieldFinder::new(&recording);
    for field in recording.rows().filter_map(|row| finder.field(&row)) {
        assert!(field.member().is_none_or(|member| !member.is_empty()));
    }
});

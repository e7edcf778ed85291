//! The input is a jitdump. It is read alone, and as that of a recording whose PT runs into it.

#![no_main]

use std::sync::LazyLock;

use hwtrace::regs::{Arch, Registers};
use hwtrace::symbols::{Binary, Error, ErrorKind, Find, LinkAddress, Request, Target};
use hwtrace::unwind::{ByteOrder, Code, Mappings, Unwinder};
use hwtrace::{Recording, Row};

static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/machine/jit.data");
    std::fs::read(path).expect("write the seeds first")
});

struct Only(Vec<u8>);

impl Find for Only {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        match request.target() {
            Target::JitDump(_) => Binary::from_jitdump(self.0.clone()),
            _ => Err(Error::new(ErrorKind::NotFound, "there is only the jitdump")),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(binary) = Binary::from_jitdump(input.to_vec()) else { return };
    let dump = binary.jitdump().unwrap();
    let mut unwinder = None;
    for load in dump.loads() {
        assert_eq!(binary.code(load.link_address).unwrap().len() as u64, load.size);
        let last = LinkAddress(load.link_address.0 + load.size - 1);
        assert_eq!(binary.symbol(load.link_address), binary.symbol(last));
        assert!(binary.frames(last).len() <= 1);
        let Some((module, pc)) = dump.unwind_module(last) else { continue };
        let (arch, code) = (Arch::X86_64, Code::Module { module, bias: 0 });
        let mask = arch.unwind_mask();
        let registers = Registers::new(arch, mask, arch.width(), mask.registers(arch).map(|_| pc));
        let process = Mappings::new(last.0).with(0..u64::MAX, code);
        let unwinder = unwinder.get_or_insert_with(|| Unwinder::new(ByteOrder::Little));
        assert!(!unwinder.unwind(&registers, &[0; 64], &process).frames().is_empty());
    }

    let recording = Recording::from_bytes(&RECORDING).unwrap().with_finder(Only(input.to_vec()));
    let mut branches = 0;
    for row in recording.rows() {
        branches += u64::from(matches!(row, Row::Branch(_)));
        _ = recording.locate(row.ip()).map(|location| location.frames());
    }
    let count = |sum: &mut u64, edge: &hwtrace::EdgeCount| {
        *sum += edge.kind().map_or(0, |_| edge.count());
    };
    let query = recording.query().threads(std::num::NonZeroUsize::MIN);
    assert_eq!(query.fold_edges(|| 0, count, |_, _| {}, |one, other| one + other), branches);
    assert!(recording.warnings().iter().all(|warning| warning.to_string().lines().count() == 1));
});

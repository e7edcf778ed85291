//! Packets as text, word for word as `perf report -D` prints them.

use core::fmt::{self, Display, Formatter};

use crate::address::ADDRESS_MASK;
use crate::{CodeAddress, Detail, Events, Midr, Operation, OperationKind, Packet, Span};

impl Packet {
    /// The packet's text, with names for the events that only this core defines.
    pub fn display_for(&self, midr: impl Into<Option<Midr>>) -> impl Display {
        Text { packet: Some(*self), midr: midr.into() }
    }
}

impl Span<'_> {
    /// The span's text, with names for the events that only this core defines.
    pub fn display_for(&self, midr: impl Into<Option<Midr>>) -> impl Display {
        Text { packet: self.packet(), midr: midr.into() }
    }
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.display_for(None).fmt(f)
    }
}

impl Display for Span<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.display_for(None).fmt(f)
    }
}

struct Text {
    packet: Option<Packet>,
    midr: Option<Midr>,
}

impl Display for Text {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(packet) = self.packet else { return f.write_str("Bad packet!") };
        match packet {
            Packet::Pad => f.write_str("PAD"),
            Packet::End => f.write_str("END"),
            Packet::Timestamp(counter) => write!(f, "TS {}", counter.0 as i64),
            Packet::Events(events) => write_events(f, events, self.midr),
            Packet::DataSource(source) => write!(f, "DATA-SOURCE {}", source.0 as i64),
            Packet::Operation(operation) => write_operation(f, operation),
            Packet::ReservedOperation(payload) => write!(f, "OP-TYPE {payload:#x} (3)"),
            Packet::Pc(address) => write_code_address(f, "PC", address),
            Packet::Target(address) => write_code_address(f, "TGT", address),
            Packet::PreviousTarget(address) => write_code_address(f, "PBT", address),
            Packet::DataAddress(address) => write!(f, "VA {:#x}", address.bits()),
            Packet::PhysicalAddress(address) => {
                let (ns, ch) = (u8::from(address.non_secure()), u8::from(address.checked()));
                write!(f, "PA {:#x} ns={ns} ch={ch} pat={:x}", address.address(), address.tag())
            }
            Packet::UnknownAddress { index, payload } => write!(f, "ADDR {payload:#x} ({index})"),
            Packet::TotalLatency(cycles) => write!(f, "LAT {cycles} TOT"),
            Packet::IssueLatency(cycles) => write!(f, "LAT {cycles} ISSUE"),
            Packet::TranslationLatency(cycles) => write!(f, "LAT {cycles} XLAT"),
            Packet::UnknownCounter { payload, .. } => write!(f, "LAT {payload} "),
            Packet::ContextEl1(id) => write!(f, "CONTEXT {id:#x} el1"),
            Packet::ContextEl2(id) => write!(f, "CONTEXT {id:#x} el2"),
            Packet::UnknownContext { index, payload } => {
                write!(f, "CONTEXT {payload:#x} el{}", u32::from(index) + 1)
            }
        }
    }
}

fn write_code_address(f: &mut Formatter<'_>, name: &str, address: CodeAddress) -> fmt::Result {
    let (low, ns) = (address.bits() & ADDRESS_MASK, u8::from(address.non_secure()));
    write!(f, "{name} {low:#x} el{} ns={ns}", address.el())
}

fn write_events(f: &mut Formatter<'_>, events: Events, midr: Option<Midr>) -> fmt::Result {
    f.write_str("EV")?;
    let mut unnamed = events.bits();
    for event in events.known(midr) {
        write!(f, " {}", event.perf_name)?;
        unnamed &= !event.flag.bits();
    }
    let mut separator = " IMPDEF:";
    while unnamed != 0 {
        write!(f, "{separator}{}", unnamed.trailing_zeros())?;
        unnamed &= unnamed - 1;
        separator = ",";
    }
    Ok(())
}

type Words = [(Detail, &'static str)];

const OTHER_WORDS: &Words =
    &[(Detail::Simd, " ASE"), (Detail::FloatingPoint, " FP"), (Detail::Predicated, " PRED")];

const ACCESS_WORDS: &Words = &[
    (Detail::Atomic, " AT"),
    (Detail::Exclusive, " EXCL"),
    (Detail::AcquireRelease, " AR"),
    (Detail::GeneralRegister, " GP-REG"),
    (Detail::SimdFp, " SIMD-FP"),
    (Detail::UnspecifiedRegister, " UNSPEC-REG"),
    (Detail::MemoryTag, " MTE-TAG"),
    (Detail::Memcpy, " MEMCPY"),
    (Detail::Memset, " MEMSET"),
    (Detail::SystemRegister, " NV-SYSREG"),
    (Detail::Predicated, " PRED"),
    (Detail::GatherScatter, " SG"),
    (Detail::Gcs, " GCS"),
    (Detail::GcsComm, " COMM"),
];

const BRANCH_WORDS: &Words = &[
    (Detail::Conditional, " COND"),
    (Detail::Indirect, " IND"),
    (Detail::Gcs, " GCS"),
    (Detail::Call, " CR-BL"),
    (Detail::Return, " CR-RET"),
    (Detail::Jump, " CR-NON-BL-RET"),
];

fn write_operation(f: &mut Formatter<'_>, operation: Operation) -> fmt::Result {
    match operation.kind() {
        OperationKind::Load => write_access(f, "LD", operation),
        OperationKind::Store => write_access(f, "ST", operation),
        OperationKind::Branch => {
            f.write_str("B")?;
            write_words(f, BRANCH_WORDS, operation)
        }
        OperationKind::Other => write_other(f, operation),
    }
}

fn write_access(f: &mut Formatter<'_>, name: &str, operation: Operation) -> fmt::Result {
    f.write_str(name)?;
    if let Some(bits) = operation.vector_length() {
        write!(f, " SVE-SME-REG EVLEN {bits}")?;
    }
    write_words(f, ACCESS_WORDS, operation)
}

fn write_other(f: &mut Formatter<'_>, operation: Operation) -> fmt::Result {
    if let Some(bits) = operation.vector_length() {
        write!(f, "SVE-OTHER EVLEN {bits}")?;
        write_words(f, OTHER_WORDS, operation)
    } else if let Some(bits) = operation.tile_size() {
        write!(f, "SME-OTHER ETS {bits}")?;
        write_words(f, OTHER_WORDS, operation)
    } else if operation.payload() & 0xf8 == 0 {
        f.write_str("OTHER")?;
        write_words(f, OTHER_WORDS, operation)?;
        f.write_str(if operation.has(Detail::Conditional) { " COND-SELECT" } else { " INSN-OTHER" })
    } else {
        // perf has no text for these payloads, so borrow its form for an unknown class.
        write!(f, "OP-TYPE {:#x} (0)", operation.payload())
    }
}

fn write_words(f: &mut Formatter<'_>, words: &Words, operation: Operation) -> fmt::Result {
    let mut present = words.iter().filter(|(detail, _)| operation.has(*detail));
    present.try_for_each(|(_, word)| f.write_str(word))
}

//! Packets as text. The names are OpenCSD's, which perf prints too.

use core::fmt::{self, Display, Formatter};

use super::{Atoms, Context, Exception, Packet, PacketError, Span};

impl Display for Span<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let packet = match self.packet() {
            Ok(packet) => packet,
            Err(PacketError::Unsynced) => return f.write_str("I_NOT_SYNC"),
            Err(PacketError::Bad) => return f.write_str("I_BAD_SEQUENCE"),
            Err(PacketError::Cut) => return f.write_str("I_INCOMPLETE_EOT"),
        };
        write!(f, "I_{}", name(packet, self.bytes()))?;
        match packet {
            Packet::Atoms(atoms) => write!(f, " {atoms}"),
            Packet::Address(address, context) => {
                write!(f, " {:#x}", address.value())?;
                optional(f, "", context)
            }
            Packet::Context(context) => optional(f, "", context),
            Packet::SourceAddress(address) => write!(f, " {:#x}", address.value()),
            Packet::Q { instructions, address } => {
                if let Some(address) = address {
                    write!(f, " {:#x}", address.value())?;
                }
                optional(f, "instructions=", instructions)
            }
            Packet::TraceInfo(info) => {
                nonzero(f, "flags=", info.flags)?;
                nonzero(f, "key=", info.key)?;
                nonzero(f, "speculation=", info.speculation_depth)?;
                nonzero(f, "threshold=", info.cycle_threshold)
            }
            Packet::Exception(exception) => {
                write!(f, " type={}", exception.kind)?;
                optional(f, "", exception.is_at_target.then_some("at-target"))
            }
            Packet::Commit(count) => write!(f, " {count}"),
            Packet::Cancel { atoms, count, .. } => {
                optional(f, "", Some(atoms).filter(|atoms| !atoms.is_empty()))?;
                nonzero(f, "cancel=", count)
            }
            Packet::Timestamp { value, cycles } => {
                write!(f, " {value:#x}")?;
                optional(f, "cycles=", cycles)
            }
            Packet::CycleCount { cycles, commits } => {
                if let Some(cycles) = cycles {
                    write!(f, " {cycles:#x}")?;
                }
                nonzero(f, "commit=", commits)
            }
            Packet::Event(events) => write!(f, " {events:#06b}"),
            Packet::Instrumentation { level, value } => write!(f, " EL{level} {value:#x}"),
            _ => Ok(()),
        }
    }
}

impl Display for Context {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let state = match (self.is_realm_or_root, self.is_non_secure) {
            (false, false) => "secure",
            (false, true) => "non-secure",
            (true, false) => "root",
            (true, true) => "realm",
        };
        write!(f, "EL{} AArch{} {state}", self.level, if self.is_64_bit { 64 } else { 32 })?;
        optional(f, "vmid=", self.vmid)?;
        optional(f, "context-id=", self.context_id)
    }
}

fn optional(f: &mut Formatter<'_>, label: &str, value: Option<impl Display>) -> fmt::Result {
    match value {
        Some(value) => write!(f, " {label}{value}"),
        None => Ok(()),
    }
}

fn nonzero(f: &mut Formatter<'_>, label: &str, value: u32) -> fmt::Result {
    optional(f, label, Some(value).filter(|&value| value != 0))
}

fn name(packet: Packet, bytes: &[u8]) -> &'static str {
    const ATOMS: [&str; 6] = ["ATOM_F1", "ATOM_F2", "ATOM_F3", "ATOM_F4", "ATOM_F5", "ATOM_F6"];
    match (bytes[0], packet) {
        (_, Packet::Async) => "ASYNC",
        (_, Packet::Discard) => "DISCARD",
        (_, Packet::Overflow) => "OVERFLOW",
        (_, Packet::Exception(exception)) => match (exception.kind, bytes.len()) {
            (Exception::RESET, 3) => "PE_RESET",
            (Exception::TRANSACTION_FAILURE, 3) => "TRANS_FAIL",
            _ => "EXCEPT",
        },
        (0x01, _) => "TRACE_INFO",
        (0x02 | 0x03, _) => "TIMESTAMP",
        (0x04, _) => "TRACE_ON",
        (0x05, _) => "FUNC_RET",
        (0x07, _) => "EXCEPT_RTN",
        (0x09, _) => "ITE",
        (0x0a, _) => "TRANS_ST",
        (0x0b, _) => "TRANS_COMMIT",
        (0x0c | 0x0d, _) => "CCNT_F2",
        (0x0e | 0x0f, _) => "CCNT_F1",
        (..=0x1f, _) => "CCNT_F3",
        (..=0x27, _) => "NUM_DS_MKR",
        (..=0x2c, _) => "UNNUM_DS_MKR",
        (0x2d, _) => "COMMIT",
        (0x2e, _) => "CANCEL_F1",
        (0x2f, _) => "CANCEL_F1_MISPRED",
        (..=0x33, _) => "MISPREDICT",
        (..=0x37, _) => "CANCEL_F2",
        (..=0x3f, _) => "CANCEL_F3",
        (..=0x42, _) => "COND_I_F2",
        (0x43, _) => "COND_FLUSH",
        (..=0x47, _) => "COND_RES_F4",
        (..=0x4f, _) => "COND_RES_F2",
        (..=0x5f, _) => "COND_RES_F3",
        (0x6c, _) => "COND_I_F1",
        (0x6d, _) => "COND_I_F3",
        (..=0x6f, _) => "COND_RES_F1",
        (0x70, _) => "IGNORE",
        (..=0x7f, _) => "EVENT",
        (0x80 | 0x81, _) => "CTXT",
        (0x82, _) => "ADDR_CTXT_L_32IS0",
        (0x83, _) => "ADDR_CTXT_L_32IS1",
        (0x85, _) => "ADDR_CTXT_L_64IS0",
        (0x86, _) => "ADDR_CTXT_L_64IS1",
        (0x88, _) => "TS_MARKER",
        (..=0x92, _) => "ADDR_MATCH",
        (0x95, _) => "ADDR_S_IS0",
        (0x96, _) => "ADDR_S_IS1",
        (0x9a, _) => "ADDR_L_32IS0",
        (0x9b, _) => "ADDR_L_32IS1",
        (0x9d, _) => "ADDR_L_64IS0",
        (0x9e, _) => "ADDR_L_64IS1",
        (..=0xaf, _) => "Q",
        (..=0xb3, _) => "SRC_ADDR_MATCH",
        (0xb4, _) => "SRC_ADDR_S_IS0",
        (0xb5, _) => "SRC_ADDR_S_IS1",
        (0xb6, _) => "SRC_ADDR_L_32IS0",
        (0xb7, _) => "SRC_ADDR_L_32IS1",
        (0xb8, _) => "SRC_ADDR_L_64IS0",
        (..=0xbf, _) => "SRC_ADDR_L_64IS1",
        (header, _) => ATOMS[usize::from(Atoms::in_format(header).0) - 1],
    }
}

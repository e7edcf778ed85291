//! One packet, and how to read it from bytes.
//!
//! See the Arm ARM, "Statistical Profiling Extension protocol packet headers".

use hwtrace_time::Counter;

use crate::record::Field;
use crate::{CodeAddress, DataAddress, DataSource, Events, Operation, PhysicalAddress};

/// Header bytes, with the index and any variable size bits clear.
pub(crate) mod header {
    pub(crate) const PAD: u8 = 0x00;
    pub(crate) const END: u8 = 0x01;
    pub(crate) const EXTENDED: u8 = 0x20;
    pub(crate) const EVENTS: u8 = 0x42;
    pub(crate) const DATA_SOURCE: u8 = 0x43;
    pub(crate) const OPERATION: u8 = 0x48;
    pub(crate) const CONTEXT: u8 = 0x64;
    pub(crate) const TIMESTAMP: u8 = 0x71;
    pub(crate) const COUNTER: u8 = 0x98;
    pub(crate) const ADDRESS: u8 = 0xb0;
}

/// The longest packet is an alignment to 16 bytes.
pub(crate) const MAX_PACKET_LEN: usize = 16;

/// One SPE packet. It prints as `perf report -D` of Linux 7 prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Packet {
    /// Padding: a zero byte, or an alignment packet.
    Pad,
    /// The end of a record that has no timestamp.
    End,
    /// A record's timestamp, which also ends it.
    Timestamp(Counter),
    /// What happened to the operation.
    Events(Events),
    /// Where the data came from.
    DataSource(DataSource),
    /// What sort of operation it was.
    Operation(Operation),
    /// The payload of an operation packet of class 3, which is reserved.
    ReservedOperation(u8),
    /// The address of the instruction.
    Pc(CodeAddress),
    /// Where the branch went.
    Target(CodeAddress),
    /// Where the last taken branch before the operation went.
    PreviousTarget(CodeAddress),
    /// The virtual address that was accessed.
    DataAddress(DataAddress),
    /// The physical address that was accessed.
    PhysicalAddress(PhysicalAddress),
    /// An address whose meaning we do not know.
    UnknownAddress {
        /// From 5 to 31.
        index: u8,
        /// The payload.
        payload: u64,
    },
    /// Cycles from dispatch to completion.
    TotalLatency(u16),
    /// Cycles from dispatch to issue.
    IssueLatency(u16),
    /// Cycles spent translating the data address.
    TranslationLatency(u16),
    /// A count whose meaning we do not know.
    UnknownCounter {
        /// From 3 to 31.
        index: u8,
        /// The payload.
        payload: u16,
    },
    /// The value of `CONTEXTIDR_EL1`.
    ContextEl1(u32),
    /// The value of `CONTEXTIDR_EL2`.
    ContextEl2(u32),
    /// A context whose meaning we do not know.
    UnknownContext {
        /// 2 or 3.
        index: u8,
        /// The payload.
        payload: u32,
    },
}

/// Why some bytes do not begin with a packet.
#[derive(Clone, Copy)]
pub(crate) enum NoPacket {
    /// No further bytes could make them one.
    Bad,
    /// They end too soon to tell.
    Cut,
}

impl Packet {
    /// The packet that begins `bytes`, which lie at `offset` in the stream, and its length.
    // With plain `#[inline]` on this path, reading packets runs 33% more instructions.
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8], offset: u64) -> Result<(Self, usize), NoPacket> {
        let (&first, rest) = bytes.split_first().ok_or(NoPacket::Cut)?;
        let events = |(bits, len)| (Self::Events(Events::from_bits_retain(bits)), len);
        let source = |(code, len)| (Self::DataSource(DataSource(code)), len);
        Ok(match first {
            header::PAD => (Self::Pad, 1),
            header::END => (Self::End, 1),
            header::TIMESTAMP => (Self::Timestamp(Counter(payload::<8>(rest)?)), 9),
            0x42 | 0x52 | 0x62 | 0x72 => events(sized_payload(first, rest)?),
            0x43 | 0x53 | 0x63 | 0x73 => source(sized_payload(first, rest)?),
            0x48..=0x4b => (Self::operation(first & 3, payload::<1>(rest)? as u8), 2),
            0x64..=0x67 => (Self::context(first & 3, payload::<4>(rest)? as u32), 5),
            0x98..=0x9f => (Self::counter(first & 7, payload::<2>(rest)? as u16), 3),
            0xb0..=0xb7 => (Self::address(first & 7, payload::<8>(rest)?), 9),
            0x20..=0x23 => {
                let (&second, rest) = rest.split_first().ok_or(NoPacket::Cut)?;
                let index = (first & 3) << 3 | second & 7;
                match second {
                    header::PAD => (Self::Pad, alignment_len(first, offset, bytes.len())?),
                    0x98..=0x9f => (Self::counter(index, payload::<2>(rest)? as u16), 4),
                    0xb0..=0xb7 => (Self::address(index, payload::<8>(rest)?), 10),
                    _ => return Err(NoPacket::Bad),
                }
            }
            _ => return Err(NoPacket::Bad),
        })
    }

    #[inline]
    fn operation(class: u8, payload: u8) -> Self {
        Operation::new(class, payload).map_or(Self::ReservedOperation(payload), Self::Operation)
    }

    #[inline]
    fn context(index: u8, payload: u32) -> Self {
        match index {
            0 => Self::ContextEl1(payload),
            1 => Self::ContextEl2(payload),
            _ => Self::UnknownContext { index, payload },
        }
    }

    #[inline]
    fn counter(index: u8, payload: u16) -> Self {
        match index {
            0 => Self::TotalLatency(payload),
            1 => Self::IssueLatency(payload),
            2 => Self::TranslationLatency(payload),
            _ => Self::UnknownCounter { index, payload },
        }
    }

    #[inline]
    fn address(index: u8, payload: u64) -> Self {
        match index {
            0 => Self::Pc(CodeAddress::from_bits(payload)),
            1 => Self::Target(CodeAddress::from_bits(payload)),
            2 => Self::DataAddress(DataAddress::new(payload)),
            3 => Self::PhysicalAddress(PhysicalAddress::from_bits(payload)),
            4 => Self::PreviousTarget(CodeAddress::from_bits(payload)),
            _ => Self::UnknownAddress { index, payload },
        }
    }

    /// The field of a record that this packet sets, and its value.
    #[inline]
    pub(crate) fn field(self) -> Option<(Field, u64)> {
        Some(match self {
            Self::Timestamp(counter) => (Field::Counter, counter.0),
            Self::Events(events) => (Field::Events, events.bits()),
            Self::DataSource(source) => (Field::DataSource, source.0),
            Self::Operation(operation) => (Field::Operation, operation.bits()),
            Self::Pc(address) => (Field::Pc, address.bits()),
            Self::Target(address) => (Field::Target, address.bits()),
            Self::PreviousTarget(address) => (Field::PreviousTarget, address.bits()),
            Self::DataAddress(address) => (Field::DataAddress, address.bits()),
            Self::PhysicalAddress(address) => (Field::PhysicalAddress, address.bits()),
            Self::TotalLatency(cycles) => (Field::TotalLatency, cycles.into()),
            Self::IssueLatency(cycles) => (Field::IssueLatency, cycles.into()),
            Self::TranslationLatency(cycles) => (Field::TranslationLatency, cycles.into()),
            Self::ContextEl1(id) => (Field::ContextEl1, id.into()),
            Self::ContextEl2(id) => (Field::ContextEl2, id.into()),
            Self::Pad
            | Self::End
            | Self::ReservedOperation(_)
            | Self::UnknownAddress { .. }
            | Self::UnknownCounter { .. }
            | Self::UnknownContext { .. } => return None,
        })
    }
}

/// The length of the header that begins with this byte.
pub(crate) fn header_len(first: u8) -> usize {
    if first & !3 == header::EXTENDED { 2 } else { 1 }
}

/// Whether `bytes` begin with the header of an alignment packet.
pub(crate) fn is_alignment(bytes: &[u8]) -> bool {
    matches!(bytes, &[first, header::PAD, ..] if header_len(first) == 2)
}

#[inline]
fn payload<const LEN: usize>(bytes: &[u8]) -> Result<u64, NoPacket> {
    let mut word = [0; 8];
    word[..LEN].copy_from_slice(bytes.get(..LEN).ok_or(NoPacket::Cut)?);
    Ok(u64::from_le_bytes(word))
}

/// A payload whose size is in its header, and the length of the whole packet.
#[inline]
fn sized_payload(header: u8, bytes: &[u8]) -> Result<(u64, usize), NoPacket> {
    Ok(match header >> 4 & 3 {
        0 => (payload::<1>(bytes)?, 2),
        1 => (payload::<2>(bytes)?, 3),
        2 => (payload::<4>(bytes)?, 5),
        _ => (payload::<8>(bytes)?, 9),
    })
}

fn alignment_len(first: u8, offset: u64, available: usize) -> Result<usize, NoPacket> {
    let alignment = 2 << (first & 3);
    // The header itself may straddle the boundary.
    let len = (alignment - offset % alignment).max(2) as usize;
    if len <= available { Ok(len) } else { Err(NoPacket::Cut) }
}

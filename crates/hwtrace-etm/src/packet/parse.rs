//! Reads one packet, and keeps what later packets are relative to.
//!
//! See the Arm ARM, "Summary list of ETE packets" and "Stage 1, parsing the byte stream". The packets
//! that ETE lacks are in the ETMv4 specification.

use super::address::{AddressHistory, Form};
use super::{Address, Atoms, Context, Exception, Packet, TraceInfo};
use crate::Config;

/// The atoms in the low two bits of a Mispredict or a Cancel of format 2.
pub(super) const CANCEL_ATOMS: [Atoms; 4] =
    [Atoms::NONE, Atoms::new(1, 1), Atoms::new(3, 2), Atoms::new(0, 1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NoPacket {
    /// The bytes end too soon.
    Cut,
    Bad,
}

/// What a tracer and its decoder both remember (Arm ARM, "Retained state"). Trace Info resets it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RetainedState {
    pub(super) history: AddressHistory,
    pub(super) timestamp: u64,
    pub(super) cycle_threshold: u32,
}

impl RetainedState {
    pub(super) fn after(info: TraceInfo) -> Self {
        Self { cycle_threshold: info.cycle_threshold, ..Self::default() }
    }

    /// Reads an atom packet or a plain address, which are nearly all. It gives the length too.
    // With plain `#[inline]` on this path, reading packets runs 66% more instructions.
    #[inline(always)]
    pub(super) fn parse_usual(&mut self, bytes: &[u8; 9]) -> Option<(Packet, usize)> {
        let [header, payload @ ..] = *bytes;
        if header >= 0xc0 {
            return Some((Packet::Atoms(Atoms::of_header(header)), 1));
        }
        let (history, payload) = (&mut self.history, u64::from_le_bytes(payload));
        let (address, length) = match header {
            0x95 => history.expand(Form::Short, false, payload),
            0x90..=0x92 => history.expand(Form::Match(header & 3), false, payload),
            0x9a => history.expand(Form::Bits32, false, payload),
            0x9d => history.expand(Form::Bits64, false, payload),
            _ => return None,
        };
        history.push(address);
        Some((Packet::Address(address, None), 1 + length))
    }

    /// Reads any packet but an A-sync. Only one that is whole changes the state.
    #[inline(never)]
    pub(super) fn parse(
        &mut self,
        config: Config,
        bytes: &[u8],
    ) -> Result<(Packet, usize), NoPacket> {
        let mut reader = Reader { rest: bytes, retained: *self, config };
        let packet = reader.packet()?;
        *self = reader.retained;
        Ok((packet, bytes.len() - reader.rest.len()))
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    retained: RetainedState,
    config: Config,
}

impl Reader<'_> {
    fn packet(&mut self) -> Result<Packet, NoPacket> {
        let (header, is_ete) = (self.byte()?, self.config.is_ete());
        let (is_odd, low) = (header & 1 == 1, header & 3);
        Ok(match header {
            0x00 => match self.byte()? {
                0x03 => Packet::Discard,
                0x05 => Packet::Overflow,
                _ => return Err(NoPacket::Bad),
            },
            0x01 => Packet::TraceInfo(self.trace_info()?),
            0x02 | 0x03 => Packet::Timestamp {
                value: self.timestamp()?,
                cycles: if is_odd { Some(self.uleb128()?) } else { None },
            },
            0x04 => Packet::TraceOn,
            0x05 if !is_ete => Packet::FunctionReturn,
            0x06 => Packet::Exception(self.exception()?),
            0x07 => Packet::ExceptionReturn,
            0x09 if is_ete => Packet::Instrumentation { level: self.byte()?, value: self.word(8)? },
            0x0a if is_ete => Packet::TransactionStart,
            0x0b if is_ete => Packet::TransactionCommit,
            0x0c..=0x1f => self.cycle_count(header)?,
            0x20..=0x2c if self.config.traces_data() => Packet::DataSync(header),
            0x2d => Packet::Commit(self.uleb128()?),
            0x2e | 0x2f => {
                Packet::Cancel { atoms: Atoms::NONE, count: self.uleb128()?, mispredicts: is_odd }
            }
            0x30..=0x37 => {
                let (atoms, count) = (CANCEL_ATOMS[usize::from(low)], (header >> 2 & 1).into());
                Packet::Cancel { atoms, count, mispredicts: true }
            }
            0x38..=0x3f => {
                let (atoms, count) = (CANCEL_ATOMS[usize::from(is_odd)], (header >> 1 & 3) + 2);
                Packet::Cancel { atoms, count: count.into(), mispredicts: true }
            }
            0x40..=0x6f if self.config.traces_conditionals() => self.conditional(header)?,
            0x70 => Packet::Ignore,
            0x71..=0x7f => Packet::Event(header & 0xf),
            0x80 => Packet::Context(None),
            0x81 => Packet::Context(Some(self.context()?)),
            0x82 | 0x83 => {
                Packet::Address(self.address(Form::Bits32, is_odd)?, Some(self.context()?))
            }
            0x85 | 0x86 => {
                Packet::Address(self.address(Form::Bits64, !is_odd)?, Some(self.context()?))
            }
            0x88 => Packet::TimestampMarker,
            0x90..=0x9f => Packet::Address(self.any_address(header & 0xf)?, None),
            0xac => Packet::Q { address: None, instructions: Some(self.uleb128()?) },
            0xaf => Packet::Q { address: None, instructions: None },
            0xa0..=0xab => Packet::Q {
                address: Some(self.any_address(header & 0xf)?),
                instructions: Some(self.uleb128()?),
            },
            0xb0..=0xb2 if is_ete => Packet::SourceAddress(self.address(Form::Match(low), false)?),
            0xb4..=0xb9 if is_ete => {
                let form =
                    [Form::Short, Form::Bits32, Form::Bits64][usize::from(header - 0xb4) / 2];
                Packet::SourceAddress(self.address(form, is_odd)?)
            }
            0xc0.. => Packet::Atoms(Atoms::of_header(header)),
            _ => return Err(NoPacket::Bad),
        })
    }

    fn byte(&mut self) -> Result<u8, NoPacket> {
        self.rest.split_off_first().copied().ok_or(NoPacket::Cut)
    }

    fn word(&mut self, length: usize) -> Result<u64, NoPacket> {
        self.rest.split_off(..length).map(little_endian).ok_or(NoPacket::Cut)
    }

    /// Up to five bytes of seven bits, each with a flag that says that another follows.
    fn uleb128(&mut self) -> Result<u32, NoPacket> {
        let mut number = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(NoPacket::Bad)
    }

    fn trace_info(&mut self) -> Result<TraceInfo, NoPacket> {
        let (sections, mut values) = (self.uleb128()?, [0; 5]);
        for (bit, value) in values.iter_mut().enumerate() {
            if sections >> bit & 1 == 1 {
                *value = self.uleb128()?;
            }
        }
        let [flags, key, speculation_depth, cycle_threshold, _commit_window] = values;
        let info = TraceInfo { flags, key, speculation_depth, cycle_threshold };
        self.retained = RetainedState::after(info);
        Ok(info)
    }

    /// It replaces only the bits that it has. A ninth byte has eight.
    fn timestamp(&mut self) -> Result<u64, NoPacket> {
        for shift in (0..=56).step_by(7) {
            let (byte, mask) = (self.byte()?, if shift == 56 { 0xff } else { 0x7f });
            let kept = self.retained.timestamp & !(mask << shift);
            self.retained.timestamp = kept | (u64::from(byte) & mask) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(self.retained.timestamp)
    }

    fn exception(&mut self) -> Result<Exception, NoPacket> {
        let first = self.byte()?;
        let mut exception = Exception::new((first >> 1 & 0x1f).into());
        exception.is_at_target = first & 0x41 == 0x40;
        if !exception.has_address(self.config.is_ete()) {
            // An Ignore stands where the address would, and counts as address 0.
            self.byte()?;
            self.retained.history.push(Address::default());
        } else if first >= 0x80 {
            let second = self.byte()?;
            exception.kind |= u16::from(second & 0x1f) << 5;
            exception.is_fault_pending = second & 0x20 != 0;
        }
        Ok(exception)
    }

    fn cycle_count(&mut self, header: u8) -> Result<Packet, NoPacket> {
        let has_commits = self.config.cycles_commit();
        let (commits, count) = match header {
            0x0c | 0x0d => {
                let (byte, deepest) = (u32::from(self.byte()?), self.config.max_speculation());
                let commits = (byte >> 4) + if header == 0x0d { deepest } else { 16 };
                (commits.saturating_sub(15), Some(byte & 0xf))
            }
            0x0e | 0x0f => (
                if has_commits { self.uleb128()? } else { 0 },
                if header == 0x0e { Some(self.uleb128()?) } else { None },
            ),
            _ => (u32::from(header >> 2 & 3) + 1, Some((header & 3).into())),
        };
        let cycles = count.map(|count| count.saturating_add(self.retained.cycle_threshold));
        Ok(Packet::CycleCount { cycles, commits: if has_commits { commits } else { 0 } })
    }

    fn conditional(&mut self, header: u8) -> Result<Packet, NoPacket> {
        let fields = match header {
            0x47 | 0x4b | 0x4f | 0x60..=0x67 => return Err(NoPacket::Bad),
            0x50..=0x5f | 0x6d => [self.byte()?.into(), 0],
            0x68..=0x6b => [self.uleb128()?, self.uleb128()?],
            0x6c | 0x6e | 0x6f => [self.uleb128()?, 0],
            _ => [0; 2],
        };
        Ok(Packet::Conditional(header, fields))
    }

    fn context(&mut self) -> Result<Context, NoPacket> {
        let (info, config) = (self.byte()?, self.config);
        let is_set = |bit: u8| info >> bit & 1 == 1;
        let mut id = |bit, length| {
            if !is_set(bit) || length == 0 {
                return Ok(None);
            }
            Ok(Some(self.word(length)? as u32))
        };
        Ok(Context {
            level: info & 3,
            is_realm_or_root: is_set(3),
            is_64_bit: is_set(4),
            is_non_secure: is_set(5),
            vmid: id(6, config.vmid_bytes())?,
            context_id: id(7, config.context_id_bytes())?,
        })
    }

    /// The address of a plain address packet or of a Q, by the low half of the header.
    fn any_address(&mut self, kind: u8) -> Result<Address, NoPacket> {
        match kind {
            0..=2 => self.address(Form::Match(kind), false),
            0x5 | 0x6 => self.address(Form::Short, kind == 0x6),
            0xa | 0xb => self.address(Form::Bits32, kind == 0xb),
            0xd | 0xe => self.address(Form::Bits64, kind == 0xe),
            _ => Err(NoPacket::Bad),
        }
    }

    fn address(&mut self, form: Form, is_t32: bool) -> Result<Address, NoPacket> {
        let payload = little_endian(&self.rest[..self.rest.len().min(8)]);
        let (address, length) = self.retained.history.expand(form, is_t32, payload);
        self.rest.split_off(..length).ok_or(NoPacket::Cut)?;
        self.retained.history.push(address);
        Ok(address)
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

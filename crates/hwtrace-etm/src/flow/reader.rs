//! Turns bytes into committed elements.

use alloc::vec::Vec;

use super::element::{Element, Kind};
use super::error::ErrorKind;
use super::queue::Queue;
use super::speculation::Speculation;
use crate::{Address, Config, Exception, Packet, PacketError, Parser, Span, TraceInfo};

/// An M-profile core gives this return address where one exception follows another at once.
const TAIL_CHAIN: u64 = 0xffff_fffe;
const IGNORE: u8 = 0x70;

#[derive(Clone, Debug)]
pub(super) struct Reader {
    config: Config,
    parser: Parser,
    /// The bytes that the parser could not take yet.
    held: Vec<u8>,
    /// How many bytes came before the parser's.
    start: u64,
    stage: Stage,
    /// What to say of the next bytes that are no packets, unless that has been said.
    unsynced_error: Option<ErrorKind>,
    /// Where the last A-sync ended.
    async_end: u64,
    speculation: Speculation,
    pub(super) keeps_cycles: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Packets mean nothing until a Trace Info.
    Unsynced,
    Synced,
    /// An exception, from this offset, waits for its address.
    Exception(Exception, u64),
}

impl Reader {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            parser: Parser::new(config),
            held: Vec::new(),
            start: 0,
            stage: Stage::Unsynced,
            unsynced_error: Some(ErrorKind::NoSync),
            async_end: 0,
            speculation: Speculation::new(config),
            keeps_cycles: true,
        }
    }

    /// With `is_last` the buffer ends after these bytes, and any more are another's.
    pub(super) fn read(&mut self, bytes: &[u8], is_last: bool, out: &mut Queue) {
        out.forget_followed();
        let (mut held, mut parser) = (core::mem::take(&mut self.held), self.parser.clone());
        held.extend_from_slice(bytes);
        let (mut rest, speculates) = (&held[..], self.config.max_speculation() > 0);
        let mut is_plain = self.stage == Stage::Synced && !speculates;
        while let Some(span) = parser.parse(&mut rest, is_last) {
            let offset = self.start + span.offset();
            match span.packet() {
                Ok(Packet::Atoms(atoms)) if is_plain => out.push_atoms(atoms, offset),
                Ok(Packet::Address(address, None)) if is_plain => {
                    out.push(Element { kind: Kind::Address(address), offset });
                }
                _ => {
                    self.take(span, out);
                    is_plain = self.stage == Stage::Synced && !speculates;
                }
            }
        }
        held.drain(..held.len() - rest.len());
        (self.held, self.parser) = (held, parser);
        if is_last {
            let offset = self.start + self.parser.position();
            if let Stage::Exception(_, offset) = self.stage {
                self.fail(ErrorKind::CutPacket, offset, out);
            }
            out.push(Element { kind: Kind::End, offset });
            *self =
                Self { start: offset, keeps_cycles: self.keeps_cycles, ..Self::new(self.config) };
        }
        out.release(self.config.has_timestamps());
    }

    #[inline(never)]
    fn take(&mut self, span: Span<'_>, out: &mut Queue) {
        let offset = self.start + span.offset();
        match span.packet() {
            Ok(packet) => {
                if packet == Packet::Async {
                    self.async_end = offset + span.bytes().len() as u64;
                }
                if self.take_packet(packet, offset, out).is_none() {
                    self.fail(ErrorKind::BadPacket, offset, out);
                }
            }
            Err(PacketError::Bad) => self.fail(ErrorKind::BadPacket, offset, out),
            Err(PacketError::Cut) => self.fail(ErrorKind::CutPacket, offset, out),
            Err(PacketError::Unsynced) => {
                let content = span.bytes().iter().position(|&byte| byte != 0 && byte != IGNORE);
                if let Some((kind, at)) = self.unsynced_error.zip(content) {
                    self.fail(kind, offset + at as u64, out);
                }
            }
        }
    }

    fn fail(&mut self, kind: ErrorKind, offset: u64, out: &mut Queue) {
        self.speculation.discard();
        (self.stage, self.unsynced_error) = (Stage::Unsynced, None);
        out.push(Element { kind: Kind::Error(kind), offset });
    }

    /// Gives `None` if the packet cannot stand where it does.
    fn take_packet(&mut self, packet: Packet, offset: u64, out: &mut Queue) -> Option<()> {
        let kind = match packet {
            Packet::Async => {
                if let Stage::Exception(_, offset) = self.stage {
                    self.fail(ErrorKind::CutPacket, offset, out);
                }
                self.unsynced_error = Some(ErrorKind::BadPacket);
                Kind::Async
            }
            Packet::Overflow | Packet::TraceInfo(_) if self.config.traces_data() => {
                self.fail(ErrorKind::DataTrace, offset, out);
                return Some(());
            }
            Packet::Overflow => {
                self.fail(ErrorKind::Overflow, offset, out);
                return Some(());
            }
            Packet::TraceInfo(info) => return self.sync(info, offset, out),
            Packet::Atoms(_) if self.stage == Stage::Unsynced => {
                // They follow an A-sync with no Trace Info, or a loss that has been told of.
                return self.unsynced_error.is_none().then_some(());
            }
            _ if self.stage == Stage::Unsynced => return Some(()),
            Packet::Discard => {
                self.speculation.discard();
                self.stage = Stage::Synced;
                Kind::TraceOn
            }
            Packet::Address(address, context) => {
                if let Some(context) = context {
                    self.push(Kind::Context(context), offset, out)?;
                }
                return self.take_address(address, offset, out);
            }
            Packet::Exception(exception) if exception.has_address(self.config.is_ete()) => {
                let before =
                    core::mem::replace(&mut self.stage, Stage::Exception(exception, offset));
                return (before == Stage::Synced).then_some(());
            }
            Packet::Exception(exception) => Kind::Exception(exception.kind, None),
            Packet::Q { instructions, address } => {
                self.push(Kind::Q(instructions), offset, out)?;
                let Some(address) = address else { return Some(()) };
                Kind::Address(address)
            }
            Packet::Commit(count) => return self.commit(count, out),
            Packet::CycleCount { cycles, commits } => {
                self.commit(commits, out)?;
                let Some(cycles) = cycles.filter(|_| self.keeps_cycles) else { return Some(()) };
                Kind::Cycles(cycles)
            }
            Packet::Cancel { atoms, count, mispredicts } => {
                self.speculation.push(Element { kind: Kind::Atoms(atoms), offset }, out)?;
                self.speculation.cancel(count)?;
                return if mispredicts { self.speculation.mispredict() } else { Some(()) };
            }
            Packet::Atoms(atoms) => Kind::Atoms(atoms),
            Packet::SourceAddress(address) => Kind::SourceAddress(address),
            Packet::Context(Some(context)) => Kind::Context(context),
            Packet::TraceOn => Kind::TraceOn,
            Packet::Timestamp { value, .. } => Kind::Timestamp(value),
            Packet::Event(events) => Kind::Event(events),
            Packet::Instrumentation { value, .. } => Kind::Instrumentation(value),
            Packet::TransactionStart => Kind::TransactionStart,
            Packet::TransactionCommit => Kind::TransactionCommit,
            _ => return Some(()),
        };
        self.push(kind, offset, out)
    }

    fn sync(&mut self, info: TraceInfo, offset: u64, out: &mut Queue) -> Option<()> {
        let depth = info.speculation_depth.min(self.config.max_speculation());
        match core::mem::replace(&mut self.stage, Stage::Synced) {
            Stage::Exception(..) => return None,
            Stage::Synced => self.speculation.commit_down_to(depth, out),
            Stage::Unsynced => {
                for _ in 0..depth {
                    self.push(Kind::Unseen, offset, out)?;
                }
            }
        }
        self.push(Kind::TraceInfo(depth == 0 && offset == self.async_end), offset, out)
    }

    fn take_address(&mut self, address: Address, offset: u64, out: &mut Queue) -> Option<()> {
        let Stage::Exception(exception, offset) = self.stage else {
            return self.push(Kind::Address(address), offset, out);
        };
        self.stage = Stage::Synced;
        let address = Some(address).filter(|address| address.value() != TAIL_CHAIN);
        if let Some(target) = address.filter(|_| exception.is_at_target) {
            self.push(Kind::Address(target), offset, out)?;
        }
        self.push(Kind::Exception(exception.kind, address), offset, out)
    }

    /// A tracer that does not speculate has committed all already, whatever its cycle counts say.
    fn commit(&mut self, count: u32, out: &mut Queue) -> Option<()> {
        self.speculation.commit(if self.config.max_speculation() == 0 { 0 } else { count }, out)
    }

    fn push(&mut self, kind: Kind, offset: u64, out: &mut Queue) -> Option<()> {
        if (kind.is_p0() || kind.is_discontinuity()) && self.stage != Stage::Synced {
            return None;
        } else if self.config.max_speculation() > 0 {
            return self.speculation.push(Element { kind, offset }, out);
        }
        out.push(Element { kind, offset });
        Some(())
    }
}

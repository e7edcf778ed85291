//! One source's bytes, as a sequence of packets.
//!
//! A-syncs are found first, and no other packet is read across one. So damage never hides one, and
//! a parser that starts at any of them reads on just as one that came to it. See the Arm ARM,
//! "Alignment Synchronization Packet".

use core::iter::FusedIterator;

use super::Packet;
use super::parse::{NoPacket, RetainedState};
use crate::Config;

pub(super) const ASYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
/// Bytes that are no packets come in spans of at most so many.
const UNSYNCED_SPAN: usize = 16;

/// The offset of the first A-sync, which is where decoding can start.
pub fn find_async(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, &ASYNC)
}

/// Why some bytes are no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum PacketError {
    /// They lie before an A-sync, at the start or after a bad packet, or are zeros that pad the trace.
    #[error("bytes before an A-sync")]
    Unsynced,
    /// They begin no packet that this tracer writes.
    #[error("bad packet")]
    Bad,
    /// The trace ends, or an A-sync comes, before the packet does.
    #[error("cut packet")]
    Cut,
}

/// A packet or bytes that are none, and where it lies. It prints with the name that OpenCSD and perf give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    offset: u64,
    bytes: &'a [u8],
    packet: Result<Packet, PacketError>,
}

impl<'a> Span<'a> {
    /// The offset of its first byte among those that the parser was given.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its bytes. There is at least one.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The packet.
    #[inline]
    pub fn packet(&self) -> Result<Packet, PacketError> {
        self.packet
    }
}

/// Reads packets from trace that comes in pieces. For a whole buffer, [`Packets`] is simpler.
#[derive(Clone, Debug)]
pub struct Parser {
    config: Config,
    retained: RetainedState,
    offset: u64,
    /// How many of the next bytes are known to be no part of an A-sync. It is 0 until there was one.
    clear: usize,
    is_synced: bool,
}

impl Parser {
    /// A parser that will start at the first A-sync.
    pub fn new(config: Config) -> Self {
        Self { config, retained: RetainedState::default(), offset: 0, clear: 0, is_synced: false }
    }

    /// Takes the next span from the front of `input`. `is_last` says that no more bytes will follow.
    ///
    /// After `None`, call it again with what is left of `input` and then the next bytes.
    // With plain `#[inline]` on this path, reading packets runs 66% more instructions.
    #[inline(always)]
    pub fn parse<'a>(&mut self, input: &mut &'a [u8], is_last: bool) -> Option<Span<'a>> {
        let usual = input.first_chunk().filter(|bytes| self.clear >= bytes.len());
        let (packet, length) = match usual.and_then(|bytes| self.retained.parse_usual(bytes)) {
            Some((packet, length)) => {
                self.clear -= length;
                (Ok(packet), length)
            }
            None => self.parse_any(input, is_last)?,
        };
        let (offset, bytes);
        (offset, self.offset) = (self.offset, self.offset + length as u64);
        (bytes, *input) = input.split_at(length);
        Some(Span { offset, bytes, packet })
    }

    /// How many bytes it has taken.
    pub fn position(&self) -> u64 {
        self.offset
    }

    fn parse_any(
        &mut self,
        input: &[u8],
        is_last: bool,
    ) -> Option<(Result<Packet, PacketError>, usize)> {
        if let Some(known) = input.get(..self.clear)
            && let Ok((packet, length)) = self.retained.parse(self.config, known)
        {
            self.clear -= length;
            return Some((Ok(packet), length));
        }
        self.clear = 0;
        if input.starts_with(&ASYNC) {
            self.is_synced = true;
            return Some((Ok(Packet::Async), ASYNC.len()));
        }
        if !self.is_synced {
            let near = &input[..input.len().min(UNSYNCED_SPAN + ASYNC.len())];
            let (bytes, _) = before_async(near, is_last && near.len() == input.len());
            let length = bytes.len().min(UNSYNCED_SPAN);
            return (length > 0).then_some((Err(PacketError::Unsynced), length));
        }
        let (bytes, is_closed) = before_async(input, is_last);
        let error = match self.retained.parse(self.config, bytes) {
            Ok((packet, length)) => {
                self.clear = bytes.len() - length;
                return Some((Ok(packet), length));
            }
            Err(NoPacket::Cut) if !is_closed || bytes.is_empty() => return None,
            Err(_) if matches!(bytes, [0] | [0, 0, ..]) => (Err(PacketError::Unsynced), 1),
            Err(NoPacket::Cut) => (Err(PacketError::Cut), bytes.len()),
            Err(NoPacket::Bad) => (Err(PacketError::Bad), 1),
        };
        self.is_synced = false;
        Some(error)
    }
}

/// The bytes that are surely no part of an A-sync, and whether one or the end follows them.
fn before_async(input: &[u8], is_last: bool) -> (&[u8], bool) {
    match find_async(input) {
        Some(end) => (&input[..end], true),
        None if is_last => (input, true),
        None => {
            let zeros = input.iter().rev().take(ASYNC.len() - 1).take_while(|&&byte| byte == 0);
            (&input[..input.len() - zeros.count()], false)
        }
    }
}

/// An iterator over the packets of one source's bytes, and over the bytes that are none.
///
/// ```
/// use hwtrace_etm::{Config, Packets};
///
/// let trace = [0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x00, 0x95, 0x10, 0xfb];
/// let lines: Vec<_> = Packets::new(Config::new(), &trace).map(|it| it.to_string()).collect();
/// assert_eq!(
///     lines,
///     ["I_NOT_SYNC", "I_ASYNC", "I_TRACE_INFO", "I_ADDR_S_IS0 0x40", "I_ATOM_F3 EEN"]
/// );
/// ```
#[derive(Clone, Debug)]
pub struct Packets<'a> {
    parser: Parser,
    rest: &'a [u8],
}

impl<'a> Packets<'a> {
    /// The packets from the first A-sync on. Frames must have been taken off.
    pub fn new(config: Config, bytes: &'a [u8]) -> Self {
        Self { parser: Parser::new(config), rest: bytes }
    }
}

impl<'a> Iterator for Packets<'a> {
    type Item = Span<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Span<'a>> {
        self.parser.parse(&mut self.rest, true)
    }
}

impl FusedIterator for Packets<'_> {}

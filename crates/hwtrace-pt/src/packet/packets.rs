//! A buffer as a sequence of packets.

use core::iter::FusedIterator;

use super::parse::Parser;
use super::{Packet, usual};
use crate::Errata;

/// perf counts the zeros after a packet as a part of it, up to this many bytes in all.
const PADDED_LENGTH: usize = 8;

/// An iterator over the packets and bad bytes of a buffer, one for each line of perf's dump.
///
/// ```
/// let trace = [0x59, 0xe7, 0x00, 0x05, 0x1a];
/// let lines: Vec<_> = hwtrace_pt::Packets::new(&trace)
///     .map(|span| format!("{} {span}", span.offset()))
///     .collect();
/// assert_eq!(lines, ["0 MTC 0xe7", "3 Bad packet!", "4 TNT TNT (3)"]);
/// ```
#[derive(Clone, Debug)]
pub struct Packets<'a> {
    parser: Parser,
    rest: &'a [u8],
    length: usize,
}

impl<'a> Packets<'a> {
    /// The packets of a buffer that starts with one. [`find_psb`](crate::find_psb) finds a start.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_errata(bytes, Errata::empty())
    }

    /// The same, with packets that these faults garbled given as padding.
    pub fn with_errata(bytes: &'a [u8], errata: Errata) -> Self {
        Self { parser: Parser::new(errata), rest: bytes, length: bytes.len() }
    }
}

impl<'a> Iterator for Packets<'a> {
    type Item = Span<'a>;

    // With plain `#[inline]` on this path, reading packets takes 7% longer.
    #[inline(always)]
    fn next(&mut self) -> Option<Span<'a>> {
        let usual = self.rest.first_chunk().filter(|_| !self.parser.is_in_block());
        let (packet, length) = match usual.and_then(|&bytes| usual::read(bytes)) {
            Some((packet, length)) => (Some(packet), length),
            None if self.rest.is_empty() => return None,
            None => read_any(&mut self.parser, self.rest),
        };
        let offset = (self.length - self.rest.len()) as u64;
        let bytes;
        (bytes, self.rest) = self.rest.split_at(length);
        Some(Span { offset, bytes, packet })
    }
}

#[inline(never)]
fn read_any(parser: &mut Parser, bytes: &[u8]) -> (Option<Packet>, usize) {
    let Ok((packet, length)) = parser.parse(bytes) else { return (None, 1) };
    let zeros = bytes.iter().take(PADDED_LENGTH).skip(length).take_while(|&&byte| byte == 0);
    (Some(packet), length + zeros.count())
}

impl FusedIterator for Packets<'_> {}

/// A packet or a bad byte, and where it lies. It prints as the packet, or as `Bad packet!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    offset: u64,
    bytes: &'a [u8],
    packet: Option<Packet>,
}

impl<'a> Span<'a> {
    /// The offset of its first byte in the buffer.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its bytes, from 1 to 16 of them. A short packet takes in the padding that follows it.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The packet, or `None` for a byte that begins none, or one that the buffer's end cuts.
    #[inline]
    pub fn packet(&self) -> Option<Packet> {
        self.packet
    }
}

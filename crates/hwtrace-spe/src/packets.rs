//! A buffer as a sequence of packets.

use core::iter::FusedIterator;

use crate::Packet;

/// perf shows this many bytes on a line, so one line of padding takes no more.
const MAX_PAD_LEN: usize = 16;

/// An iterator over the packets and bad bytes of a buffer, one for each line of perf's dump.
///
/// ```
/// let trace = [0x4a, 0x01, 0x00, 0x00, 0xff, 0x01];
/// let lines: Vec<_> = hwtrace_spe::Packets::new(&trace)
///     .map(|span| format!("{} {span}", span.offset()))
///     .collect();
/// assert_eq!(lines, ["0 B COND", "2 PAD", "4 Bad packet!", "5 END"]);
/// ```
#[derive(Clone, Debug)]
pub struct Packets<'a> {
    rest: &'a [u8],
    offset: u64,
}

impl<'a> Packets<'a> {
    /// The packets of a whole buffer.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, offset: 0 }
    }
}

impl<'a> Iterator for Packets<'a> {
    type Item = Span<'a>;

    fn next(&mut self) -> Option<Span<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let (packet, len) = match Packet::parse(self.rest, self.offset) {
            Ok((Packet::Pad, len)) => {
                let following = self.rest.iter().take(MAX_PAD_LEN).skip(len);
                (Some(Packet::Pad), len + following.take_while(|&&byte| byte == 0).count())
            }
            Ok((packet, len)) => (Some(packet), len),
            Err(_) => (None, 1),
        };
        let (bytes, rest) = self.rest.split_at(len);
        let span = Span { offset: self.offset, bytes, packet };
        *self = Self { rest, offset: self.offset + len as u64 };
        Some(span)
    }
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
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its bytes, from 1 to 16 of them. Padding takes in the zeros that follow it.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The packet, or `None` for a byte that begins none, or one that the buffer's end cuts.
    pub fn packet(&self) -> Option<Packet> {
        self.packet
    }
}

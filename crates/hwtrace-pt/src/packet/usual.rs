//! Reads the packets that make up nearly all trace, by table.
//!
//! Their order is as good as random, so a mispredicted branch costs more than all the rest.

use super::parse::{MTC, TIP};
use super::{Ip, Outcomes, Packet};

/// The length by the header, or 0 for any other packet.
static LENGTHS: [u8; 256] = {
    let (mut lengths, mut header) = ([0; 256], 0);
    while header < lengths.len() {
        lengths[header] = match (header as u8, header as u8 & 0x1f, header >> 5) {
            (2, ..) => 0,
            (MTC, ..) => 2,
            (_, TIP, form @ 1..=3) => 1 + 2 * form as u8,
            _ if header & 1 == 0 || header & 7 == 3 => 1,
            _ => 0,
        };
        header += 1;
    }
    lengths
};

/// The packet that some bytes outside a block begin with, and its length with the zeros after it.
// With plain `#[inline]` on this path, reading packets takes 7% longer.
#[inline(always)]
pub(super) fn read(bytes: [u8; 8]) -> Option<(Packet, usize)> {
    let (header, word) = (bytes[0], u64::from_le_bytes(bytes));
    let length = Some(usize::from(LENGTHS[usize::from(header)])).filter(|&length| length > 0)?;
    let padded = (word & u64::MAX << (8 * length)).trailing_zeros() as usize / 8;
    let packet = match length {
        1 if header == 0 => Packet::Pad,
        1 if header & 1 == 0 => Packet::Tnt(Outcomes::from_marked((header >> 1).into())),
        1 => Packet::Cyc((header >> 3).into()),
        2 => Packet::Mtc(bytes[1]),
        _ => Packet::Tip(Ip::from_parts(header >> 5, word >> 8)?),
    };
    Some((packet, padded))
}

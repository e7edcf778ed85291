//! Reads one packet (SDM, "Packet Definitions").

use super::ip::low_bytes;
use super::power::{CoreRatio, PowerEntry, PowerExit, WaitRequest};
use super::{ExecMode, Ip, Outcomes, Packet, Payload, Transaction};
use crate::Errata;
use crate::psb::PSB;

pub(crate) const MAX_LENGTH: usize = 16;
/// The low five bits of the headers that carry an address.
pub(crate) const TIP: u8 = 0x0d;
pub(crate) const TIP_PGE: u8 = 0x11;
pub(crate) const TIP_PGD: u8 = 0x01;
pub(super) const FUP: u8 = 0x1d;
/// The first byte of the packets whose second byte names them.
pub(super) const EXTENDED: u8 = 0x02;
pub(crate) const MTC: u8 = 0x59;
const OVF: u8 = 0xf3;
const LONGEST_CYC: usize = 10;

/// The next bytes, filled up with zeros.
type Window = [u8; MAX_LENGTH];

/// Why some bytes begin no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoPacket {
    Bad,
    /// More bytes may make one.
    Cut,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Parser {
    errata: Errata,
    /// Inside a block, whether its items are narrow. Their headers are TNTs anywhere else.
    block: Option<bool>,
}

impl Parser {
    pub(crate) fn new(errata: Errata) -> Self {
        Self { errata, block: None }
    }

    #[inline]
    pub(crate) fn is_in_block(&self) -> bool {
        self.block.is_some()
    }

    #[cfg(feature = "flow")]
    pub(crate) fn leave_block(&mut self) {
        self.block = None;
    }

    /// The first packet and its length.
    // With plain `#[inline]` on this path, reading packets takes 7% longer.
    #[inline(always)]
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Result<(Packet, usize), NoPacket> {
        let padded;
        let window = match bytes.first_chunk() {
            Some(window) => window,
            None => {
                padded = pad(bytes);
                &padded
            }
        };
        let (packet, length) = self.read(window, bytes.len());
        if length > bytes.len() {
            return Err(NoPacket::Cut);
        }
        let packet = packet.ok_or(NoPacket::Bad)?;
        if let Packet::Bbp { is_narrow, .. } = packet {
            self.block = Some(is_narrow);
        } else if self.is_in_block() && !may_be_in_block(&packet) {
            self.block = None;
        }
        Ok((packet, length))
    }

    /// The packet, and how many bytes it took to tell.
    #[inline(always)]
    fn read(&self, window: &Window, available: usize) -> (Option<Packet>, usize) {
        let header = window[0];
        if header & 1 == 0 && header > EXTENDED {
            return match self.block {
                Some(is_narrow) if header & 7 == 4 => {
                    let payload = payload(word(window, 1), is_narrow);
                    (Some(Packet::Bip { id: header >> 3, payload }), 1 + payload.size())
                }
                _ => (Some(Packet::Tnt(Outcomes::from_marked((header >> 1).into()))), 1),
            };
        }
        let ip = |packet: fn(Ip) -> Packet| {
            (Ip::from_parts(header >> 5, word(window, 1)).map(packet), 1 + Ip::length(header >> 5))
        };
        match (header & 0x1f, header) {
            (TIP, _) => ip(Packet::Tip),
            (_, 0) => (Some(Packet::Pad), 1),
            _ if header & 3 == 3 => self.cyc(window, available),
            (_, MTC) => (Some(Packet::Mtc(window[1])), 2),
            (TIP_PGE, _) => ip(Packet::TipPge),
            (TIP_PGD, _) => ip(Packet::TipPgd),
            (FUP, _) => ip(Packet::Fup),
            (_, 0x19) => (Some(Packet::Tsc(word(window, 1) & low_bytes(7))), 8),
            (_, 0x99) => (mode(window[1]), 2),
            (_, EXTENDED) => self.extended(window),
            _ => (None, 1),
        }
    }

    #[inline]
    fn cyc(&self, window: &Window, available: usize) -> (Option<Packet>, usize) {
        let mut cycles = u64::from(window[0] >> 3);
        if window[0] & 4 == 0 {
            return (Some(Packet::Cyc(cycles)), 1);
        }
        if window[1] == EXTENDED && self.errata.contains(Errata::SKD007) {
            // A CYC may begin with the byte that ends an OVF, but never follows another CYC.
            match window[2] {
                OVF => return (Some(Packet::Pad), 1),
                _ if available == 2 => return (None, 3),
                _ => {}
            }
        }
        for (index, &byte) in window.iter().enumerate().take(LONGEST_CYC).skip(1) {
            cycles |= u64::from(byte >> 1) << (7 * index - 2);
            if byte & 1 == 0 {
                return (Some(Packet::Cyc(cycles)), index + 1);
            }
        }
        (None, LONGEST_CYC)
    }

    #[inline]
    fn extended(&self, window: &Window) -> (Option<Packet>, usize) {
        let (name, body, third) = (window[1], word(window, 2), window[2]);
        let has_ip = name & 0x80 != 0;
        let (packet, length) = match name {
            0x82 => match window.iter().zip(PSB).position(|(&found, wanted)| found != wanted) {
                Some(stray) => return (None, stray + 1),
                None => (Packet::Psb, PSB.len()),
            },
            0x23 => (Packet::PsbEnd, 2),
            OVF => (Packet::Ovf, 2),
            0x83 => (Packet::TraceStop, 2),
            0xa3 if body & low_bytes(6) == 0 => return (None, 8),
            0xa3 => (Packet::Tnt(Outcomes::from_marked(body & low_bytes(6))), 8),
            0x43 => {
                (Packet::Pip { cr3: (body & low_bytes(6)) >> 1 << 5, is_guest: body & 1 == 1 }, 8)
            }
            0x03 => (Packet::Cbr(CoreRatio(body as u16)), 4),
            0x73 if self.errata.contains(Errata::SKZ84) && body & 0xfe_00ff_0000 != 0 => {
                (Packet::Pad, 8)
            }
            0x73 => (Packet::Tma { crystal: body as u16, fast: (body >> 24) as u16 & 0x1ff }, 7),
            0xc8 => (Packet::Vmcs(body & low_bytes(5)), 7),
            0xc3 if third == 0x88 => (Packet::Mnt(word(window, 3)), 11),
            0xc3 => return (None, 3),
            0x12 | 0x32 | 0x92 | 0xb2 => {
                let payload = payload(body, name & 0x20 == 0);
                (Packet::PtWrite { payload, has_ip }, 2 + payload.size())
            }
            0x62 | 0xe2 => (Packet::ExStop { has_ip }, 2),
            0xc2 => (Packet::Mwait(WaitRequest(body)), 10),
            0x22 => (Packet::Pwre(PowerEntry(body as u16)), 4),
            0xa2 => (Packet::Pwrx(PowerExit(body & low_bytes(5))), 7),
            0x63 => (Packet::Bbp { kind: third & 0x1f, is_narrow: third & 0x80 != 0 }, 3),
            0x33 | 0xb3 => (Packet::Bep { has_ip }, 2),
            0x13 => (
                Packet::Cfe { kind: third & 0x1f, vector: window[3], has_ip: third & 0x80 != 0 },
                4,
            ),
            0x53 => (Packet::Evd { kind: third & 0x3f, payload: word(window, 3) }, 11),
            _ => return (None, 2),
        };
        (Some(packet), length)
    }
}

#[cold]
fn pad(bytes: &[u8]) -> Window {
    core::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

/// The eight bytes from `start`, which is at most 8.
#[inline]
fn word(window: &Window, start: usize) -> u64 {
    window[start..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

fn payload(word: u64, is_narrow: bool) -> Payload {
    if is_narrow { Payload::U32(word as u32) } else { Payload::U64(word) }
}

fn mode(byte: u8) -> Option<Packet> {
    let exec = |mode| Packet::ModeExec { mode, interrupts: byte & 4 != 0 };
    Some(match (byte >> 5, byte & 3) {
        (0, 0) => exec(ExecMode::Bits16),
        (0, 1) => exec(ExecMode::Bits64),
        (0, 2) => exec(ExecMode::Bits32),
        (1, 0) => Packet::ModeTsx(Transaction::Outside),
        (1, 1) => Packet::ModeTsx(Transaction::Inside),
        (1, 2) => Packet::ModeTsx(Transaction::Aborted),
        _ => return None,
    })
}

fn may_be_in_block(packet: &Packet) -> bool {
    use Packet::*;
    matches!(
        packet,
        Pad | Tsc(_)
            | Tma { .. }
            | Mtc(_)
            | Cyc(_)
            | Cbr(_)
            | Fup(_)
            | Mnt(_)
            | ExStop { .. }
            | Pwre(_)
            | Pwrx(_)
            | Bip { .. }
    )
}

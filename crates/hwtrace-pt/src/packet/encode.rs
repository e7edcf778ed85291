use super::parse::{EXTENDED, FUP, TIP, TIP_PGD, TIP_PGE};
use super::{Ip, Packet};
use crate::psb::PSB;

const SHORT_TNT: usize = 6;

impl Packet {
    /// Appends its bytes, in the shortest form. Bits that a field has no room for are dropped.
    pub fn encode(&self, out: &mut impl Extend<u8>) {
        let mut put = |header: &[u8], payload: u64, length: usize| {
            out.extend(header.iter().copied().chain(payload.to_le_bytes().into_iter().take(length)))
        };
        let mut put_ip = |header: u8, ip: Ip| {
            let (form, payload) = ip.parts();
            put(&[form << 5 | header], payload, Ip::length(form))
        };
        let top = |flag: bool| u8::from(flag) << 7;
        match *self {
            Self::Tip(ip) => put_ip(TIP, ip),
            Self::TipPge(ip) => put_ip(TIP_PGE, ip),
            Self::TipPgd(ip) => put_ip(TIP_PGD, ip),
            Self::Fup(ip) => put_ip(FUP, ip),
            Self::Pad => put(&[0], 0, 0),
            Self::Tnt(outcomes) => match outcomes.len() {
                1..=SHORT_TNT => put(&[], outcomes.marked() << 1, 1),
                _ => put(&[EXTENDED, 0xa3], outcomes.marked(), 6),
            },
            Self::Cyc(cycles) => {
                let mut rest = cycles >> 5;
                put(&[], cycles << 3 | u64::from(rest > 0) << 2 | 3, 1);
                while rest > 0 {
                    put(&[], rest << 1 | u64::from(rest >> 7 > 0), 1);
                    rest >>= 7;
                }
            }
            Self::Tsc(tsc) => put(&[0x19], tsc, 7),
            Self::Mtc(value) => put(&[0x59, value], 0, 0),
            Self::Tma { crystal, fast } => {
                put(&[EXTENDED, 0x73], u64::from(fast & 0x1ff) << 24 | u64::from(crystal), 5)
            }
            Self::Cbr(ratio) => put(&[EXTENDED, 0x03], ratio.0.into(), 2),
            Self::ModeExec { mode, interrupts } => {
                put(&[0x99, u8::from(interrupts) << 2 | mode as u8], 0, 0)
            }
            Self::ModeTsx(state) => put(&[0x99, 0x20 | state as u8], 0, 0),
            Self::Psb => put(&PSB, 0, 0),
            Self::PsbEnd => put(&[EXTENDED, 0x23], 0, 0),
            Self::Ovf => put(&[EXTENDED, 0xf3], 0, 0),
            Self::TraceStop => put(&[EXTENDED, 0x83], 0, 0),
            Self::Pip { cr3, is_guest } => {
                put(&[EXTENDED, 0x43], cr3 >> 5 << 1 | u64::from(is_guest), 6)
            }
            Self::Vmcs(page) => put(&[EXTENDED, 0xc8], page, 5),
            Self::Mnt(payload) => put(&[EXTENDED, 0xc3, 0x88], payload, 8),
            Self::PtWrite { payload, has_ip } => {
                let name = top(has_ip) | u8::from(payload.size() == 8) << 5 | 0x12;
                put(&[EXTENDED, name], payload.value(), payload.size())
            }
            Self::ExStop { has_ip } => put(&[EXTENDED, top(has_ip) | 0x62], 0, 0),
            Self::Mwait(payload) => put(&[EXTENDED, 0xc2], payload.0, 8),
            Self::Pwre(payload) => put(&[EXTENDED, 0x22], payload.0.into(), 2),
            Self::Pwrx(payload) => put(&[EXTENDED, 0xa2], payload.0, 5),
            Self::Bbp { kind, is_narrow } => {
                put(&[EXTENDED, 0x63, top(is_narrow) | kind & 0x1f], 0, 0)
            }
            Self::Bip { id, payload } => put(&[id << 3 | 4], payload.value(), payload.size()),
            Self::Bep { has_ip } => put(&[EXTENDED, top(has_ip) | 0x33], 0, 0),
            Self::Cfe { kind, vector, has_ip } => {
                put(&[EXTENDED, 0x13, top(has_ip) | kind & 0x1f, vector], 0, 0)
            }
            Self::Evd { kind, payload } => put(&[EXTENDED, 0x53, kind & 0x3f], payload, 8),
        }
    }
}

//! Packets as text, word for word as `perf report -D` prints them.

use core::fmt::{self, Display, Formatter};

use super::{Ip, Packet, Span, Transaction};

impl Display for Span<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.packet() {
            Some(packet) => packet.fmt(f),
            None => f.write_str("Bad packet!"),
        }
    }
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bit = u8::from;
        match *self {
            Self::Pad => f.write_str("PAD"),
            Self::Tnt(outcomes) => write!(f, "TNT {outcomes} ({})", outcomes.len()),
            Self::Tip(ip) => write_ip(f, "TIP", ip),
            Self::TipPge(ip) => write_ip(f, "TIP.PGE", ip),
            Self::TipPgd(ip) => write_ip(f, "TIP.PGD", ip),
            Self::Fup(ip) => write_ip(f, "FUP", ip),
            Self::Cyc(cycles) => write!(f, "CYC {cycles:#x}"),
            Self::Tsc(tsc) => write!(f, "TSC {tsc:#x}"),
            Self::Mtc(value) => write!(f, "MTC {value:#x}"),
            Self::Tma { crystal, fast } => write!(f, "TMA CTC {crystal:#x} FC {fast:#x}"),
            Self::Cbr(ratio) => write!(f, "CBR {:#x}", ratio.0),
            Self::ModeExec { mode, interrupts } => {
                write!(f, "MODE.Exec IF:{} {}", bit(interrupts), mode.bits())
            }
            Self::ModeTsx(state) => {
                let (aborted, inside) =
                    (state == Transaction::Aborted, state == Transaction::Inside);
                write!(f, "MODE.TSX TXAbort:{} InTX:{}", bit(aborted), bit(inside))
            }
            Self::Psb => f.write_str("PSB"),
            Self::PsbEnd => f.write_str("PSBEND"),
            Self::Ovf => f.write_str("OVF"),
            Self::TraceStop => f.write_str("TraceSTOP"),
            Self::Pip { cr3, is_guest } => write!(f, "PIP {:#x} (NR={})", cr3 >> 5, bit(is_guest)),
            Self::Vmcs(page) => write!(f, "VMCS {page:#x}"),
            Self::Mnt(payload) => write!(f, "MNT {payload:#x}"),
            Self::PtWrite { payload, has_ip } => {
                write!(f, "PTWRITE {:#x} IP:{}", payload.value(), bit(has_ip))
            }
            Self::ExStop { has_ip } => write!(f, "EXSTOP IP:{}", bit(has_ip)),
            Self::Mwait(wait) => {
                let (hints, extensions) = (wait.hints(), wait.extensions());
                write!(f, "MWAIT {:#x} Hints {hints:#x} Extensions {extensions:#x}", wait.0)
            }
            Self::Pwre(entry) => {
                write!(f, "PWRE {:#x} HW:{} ", entry.0, bit(entry.is_by_hardware()))?;
                write!(f, "CState:{} Sub-CState:{}", entry.state(), entry.sub_state())
            }
            Self::Pwrx(exit) => {
                let (last, deepest) = (exit.last_state(), exit.deepest_state());
                write!(f, "PWRX {:#x} Last CState:{last} Deepest CState:{deepest} ", exit.0)?;
                write!(f, "Wake Reason {:#x}", exit.wake_reason())
            }
            Self::Bbp { kind, is_narrow } => {
                write!(f, "BBP SZ {}-byte Type {kind:#x}", if is_narrow { 4 } else { 8 })
            }
            Self::Bip { id, payload } => write!(f, "BIP ID {id:#04x} Value {:#x}", payload.value()),
            Self::Bep { has_ip } => write!(f, "BEP IP:{}", bit(has_ip)),
            Self::Cfe { kind, vector, has_ip } => {
                write!(f, "CFE IP:{} Type {kind:#04x} Vector {vector:#x}", bit(has_ip))
            }
            Self::Evd { kind, payload } => write!(f, "EVD Type {kind:#04x} Payload {payload:#x}"),
        }
    }
}

fn write_ip(f: &mut Formatter<'_>, name: &str, ip: Ip) -> fmt::Result {
    match ip {
        Ip::Suppressed => write!(f, "{name} no ip"),
        _ => write!(f, "{name} {:#x}", ip.parts().1),
    }
}

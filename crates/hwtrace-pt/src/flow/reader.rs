//! Finds the packets that a walk must account for. The others are kept as state.
//!
//! Packets that belong together are joined here, as in the SDM's table "Compound Packet Event Summary".

use hwtrace_time::Counter;

use crate::packet::{MAX_LENGTH, MTC, NoPacket, Parser};
use crate::psb::{PSB, Search};
use crate::{
    Clock, Config, CoreRatio, ExecMode, Ip, Outcomes, Packet, Payload, Reading, Transaction,
};

/// A packet that bears on control flow, with its address in full and those that are bound to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FlowPacket {
    Tnt(Outcomes),
    /// An indirect branch went here.
    Tip(Option<u64>),
    TipPge(u64),
    TipPgd(Option<u64>),
    /// Tracing is off, and nothing says where that happened.
    TraceStop,
    /// A FUP with its TIP or TIP.PGD: something came before the instruction at this address.
    Asynchronous(u64, AsyncBranch),
    /// A FUP that is bound to an earlier packet: something that is no branch happened here.
    Fup {
        at: u64,
        what: Binding,
    },
    /// The next PTWRITE instruction wrote this.
    PtWrite(Payload),
    /// A whole PSB+, with the address of its FUP.
    Psb {
        offset: u64,
        at: Option<u64>,
    },
    Ovf,
    /// The overflow was over at this instruction (SDM, "Internal Buffer Overflow").
    FupAfterOvf(u64),
    Bad,
}

/// An interrupt, or the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AsyncBranch {
    pub(super) target: Option<u64>,
    pub(super) stops: bool,
    pub(super) is_abort: bool,
}

/// What a packet has said that the next FUP will locate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    PtWrite(Payload),
    Transaction(Transaction),
    Other,
}

/// The kind of code that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Context {
    pub(super) mode: ExecMode,
    pub(super) is_guest: bool,
}

/// A time, and how many instructions had been walked when its packet was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Timestamp {
    pub(super) reading: Option<Reading>,
    pub(super) instructions: u64,
}

impl Timestamp {
    /// Having no time is before any TSC but 0.
    #[inline]
    pub(super) fn is_before(&self, tsc: u64) -> bool {
        self.reading.map_or(0, |reading| reading.counter().0) < tsc
    }
}

/// A PSB+ that tells no time, and changes nothing but the last address and the core's ratio.
#[derive(Clone, Copy, Debug)]
pub(super) struct UntimedPsb {
    pub(super) length: usize,
    pub(super) ip: Option<u64>,
    ratio: Option<CoreRatio>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Seeking(Search),
    /// Between PSB and PSBEND, where packets are status only (SDM, "Packet Stream Boundary (PSB) Packet").
    PsbPlus {
        offset: u64,
        at: Option<u64>,
    },
    Plain,
    AfterOverflow,
    AwaitingFup(Binding),
    /// After a FUP that waits for its TIP.
    AwaitingTip {
        at: Option<u64>,
        is_abort: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Reader {
    parser: Parser,
    phase: Phase,
    /// The start of a packet that the last input cut.
    carry: ([u8; MAX_LENGTH], usize),
    /// How many bytes have been taken from inputs, and where the last packet began.
    pub(super) position: u64,
    pub(super) packet_offset: u64,
    pub(super) last_ip: Option<u64>,
    pub(super) context: Context,
    pub(super) clock: Clock,
    /// A guest's TSC has an offset of its own, so after its PSB the host's clock is put back.
    clock_before_psb: Clock,
    pub(super) stamp: Timestamp,
}

impl Reader {
    pub(super) fn new(config: Config) -> Self {
        Self {
            parser: Parser::new(config.errata),
            phase: Phase::Seeking(Search::default()),
            carry: ([0; MAX_LENGTH], 0),
            position: 0,
            packet_offset: 0,
            last_ip: None,
            context: Context { mode: ExecMode::Bits64, is_guest: false },
            clock: Clock::new(config),
            clock_before_psb: Clock::new(config),
            stamp: Timestamp::default(),
        }
    }

    /// Whether TNT and TIP packets mean just what they say, so that they can be read elsewhere.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.phase, Phase::Plain) && self.carry.1 == 0 && !self.parser.is_in_block()
    }

    /// Passes over TNT and TIP packets that were read elsewhere. Says whether there were any.
    #[inline]
    pub(super) fn skip(&mut self, bytes: &[u8], last_size: usize, last_ip: u64) -> bool {
        self.position += bytes.len() as u64;
        let has_packets = bytes.iter().any(|&byte| byte != 0);
        if has_packets {
            self.clock.pass_packet();
            (self.packet_offset, self.last_ip) = (self.position - last_size as u64, Some(last_ip));
        }
        has_packets
    }

    /// Takes in the MTC or CYC packet at the front of `input`, where the trace is plain.
    #[inline]
    pub(super) fn take_timing(&mut self, input: &mut &[u8], instructions: u64) -> Option<()> {
        let (packet, length) = match **input {
            [MTC, value, ..] => (Packet::Mtc(value), 2),
            [header, ..] if header & 3 == 3 => self.parser.parse(input).ok()?,
            _ => return None,
        };
        self.packet_offset = self.position;
        self.take(input, length);
        self.keep_time(&packet, instructions);
        Some(())
    }

    /// Such a PSB+ at the front of `input`, where the trace is plain and has told no time.
    #[inline]
    pub(super) fn peek_untimed_psb(&self, input: &[u8]) -> Option<UntimedPsb> {
        let mut rest = input.strip_prefix(&PSB).filter(|_| self.clock.reading().is_none())?;
        let (mut parser, mut context) = (self.parser, Context { is_guest: false, ..self.context });
        let (mut ip, mut ratio) = (None, None);
        loop {
            rest = &rest[leading_zeros(rest)..];
            let (packet, length) = parser.parse(rest).ok()?;
            rest = &rest[length..];
            match packet {
                Packet::Pad | Packet::Vmcs(_) | Packet::ModeTsx(_) => {}
                Packet::Pip { is_guest, .. } => context.is_guest = is_guest,
                Packet::ModeExec { mode, .. } => context.mode = mode,
                Packet::Cbr(new) if ratio.is_none() => ratio = Some(new),
                Packet::Fup(new) if ip.is_none() => ip = Some(new.expand(Some(0))?),
                Packet::PsbEnd if context == self.context && self.stamp.reading.is_none() => {
                    return Some(UntimedPsb { length: input.len() - rest.len(), ip, ratio });
                }
                _ => return None,
            }
        }
    }

    #[inline]
    pub(super) fn take_untimed_psb(&mut self, input: &mut &[u8], psb: UntimedPsb) {
        self.take(input, psb.length);
        self.last_ip = psb.ip.or(Some(0));
        if !self.context.is_guest {
            self.clock.update(&Packet::Psb);
            if let Some(ratio) = psb.ratio {
                self.clock.update(&Packet::Cbr(ratio));
            }
        }
        self.clock.pass_packet();
    }

    /// Forgets what depends on the packets before.
    pub(super) fn lose(&mut self, is_aligned: bool) {
        let is_aligned = is_aligned && !matches!(self.phase, Phase::Seeking(_));
        self.phase = if is_aligned { Phase::Plain } else { Phase::Seeking(Search::default()) };
        (self.carry.1, self.last_ip) = (0, None);
        self.parser.leave_block();
    }

    /// The next flow packet, or `None` once `input` is used up. `instructions` have been walked so far.
    pub(super) fn next(&mut self, input: &mut &[u8], instructions: u64) -> Option<FlowPacket> {
        loop {
            let found = match self.packet(input) {
                Ok(Packet::Pad) => {
                    self.take(input, if self.carry.1 == 0 { leading_zeros(input) } else { 0 });
                    continue;
                }
                Ok(packet) => {
                    self.keep_time(&packet, instructions);
                    self.interpret(packet)
                }
                Err(NoPacket::Cut) => return None,
                Err(NoPacket::Bad) => Some(FlowPacket::Bad),
            };
            match found {
                Some(FlowPacket::Bad) => {
                    let mut search = match self.phase {
                        Phase::PsbPlus { offset, .. }
                            if offset + PSB.len() as u64 == self.packet_offset =>
                        {
                            Search::after_psb()
                        }
                        _ => Search::after_damage(),
                    };
                    let (bytes, carried) = self.carry;
                    search.feed(&bytes[..carried]);
                    self.lose(false);
                    self.phase = Phase::Seeking(search);
                }
                None => continue,
                Some(_) => {}
            }
            return found;
        }
    }

    /// Reads to the next TSC or MTC packet that tells the time, and gives that.
    pub(super) fn next_timestamp(&mut self, input: &mut &[u8]) -> Result<Counter, NoPacket> {
        loop {
            let packet = self.packet(input)?;
            self.keep_time(&packet, 0);
            self.interpret(packet);
            // Only at its end does a PSB's status show whether its TSC is a guest's.
            let in_psb_plus = matches!(self.phase, Phase::PsbPlus { .. });
            if matches!(packet, Packet::Tsc(_) | Packet::Mtc(_) | Packet::PsbEnd)
                && !(in_psb_plus || self.context.is_guest)
                && let Some(reading) = self.stamp.reading
            {
                return Ok(reading.counter());
            }
        }
    }

    /// Passes over all but PSBs, up to one that has the host's TSC, and gives that.
    pub(super) fn next_psb_timestamp(&mut self, input: &mut &[u8]) -> Option<Counter> {
        loop {
            if let FlowPacket::Psb { .. } = self.next(input, 0)?
                && !self.context.is_guest
                && let Some(reading) = self.stamp.reading
            {
                return Some(reading.counter());
            }
            if !matches!(self.phase, Phase::Seeking(_)) {
                self.lose(false);
            }
        }
    }

    // With plain `#[inline]` on this path, `report --by edge` of bare PT runs 4% more instructions.
    #[inline(always)]
    fn packet(&mut self, input: &mut &[u8]) -> Result<Packet, NoPacket> {
        if input.is_empty() && self.carry.1 == 0 {
            return Err(NoPacket::Cut);
        }
        if self.carry.1 == 0
            && !matches!(self.phase, Phase::Seeking(_))
            && let Ok((packet, length)) = self.parser.parse(input)
        {
            self.packet_offset = self.position;
            self.take(input, length);
            return Ok(packet);
        }
        self.packet_slow(input)
    }

    #[cold]
    fn packet_slow(&mut self, input: &mut &[u8]) -> Result<Packet, NoPacket> {
        let (mut bytes, carried) = self.carry;
        if let Phase::Seeking(search) = &mut self.phase {
            let found = search.feed(input);
            self.take(input, found.map_or(input.len(), |(taken, _)| taken));
            let (_, excess) = found.ok_or(NoPacket::Cut)?;
            self.packet_offset = self.position.saturating_sub((excess + PSB.len()) as u64);
            self.carry = (PSB, excess);
            return Ok(Packet::Psb);
        }
        let added = input.len().min(MAX_LENGTH - carried);
        bytes[carried..carried + added].copy_from_slice(&input[..added]);
        let parsed = self.parser.parse(&bytes[..carried + added]);
        if parsed == Err(NoPacket::Cut) {
            self.carry = (bytes, carried + added);
            self.take(input, added);
        } else {
            self.packet_offset = self.position - carried as u64;
        }
        let (packet, length) = parsed?;
        self.take(input, length.saturating_sub(carried));
        bytes.rotate_left(length % MAX_LENGTH);
        self.carry = (bytes, carried.saturating_sub(length));
        Ok(packet)
    }

    #[inline]
    fn take(&mut self, input: &mut &[u8], length: usize) {
        *input = &input[length..];
        self.position += length as u64;
    }

    #[inline(always)]
    fn keep_time(&mut self, packet: &Packet, instructions: u64) {
        let in_psb_plus = matches!(self.phase, Phase::PsbPlus { .. });
        match packet {
            Packet::Tsc(_) | Packet::Tma { .. } if self.context.is_guest && !in_psb_plus => return,
            Packet::PsbEnd if self.context.is_guest && in_psb_plus => {
                self.clock = self.clock_before_psb;
            }
            Packet::Psb => self.clock_before_psb = self.clock,
            _ => {}
        }
        self.clock.update(packet);
        if let Packet::Tsc(_) | Packet::Mtc(_) | Packet::Cyc(_) | Packet::Ovf | Packet::PsbEnd =
            packet
        {
            let reading = self.clock.reading();
            self.stamp = Timestamp { reading, instructions: reading.map_or(0, |_| instructions) };
        } else if let Packet::Cbr(_) = packet {
            self.stamp.reading = self.clock.reading();
        }
    }

    #[inline(always)]
    fn interpret(&mut self, packet: Packet) -> Option<FlowPacket> {
        let (phase, found) = match (packet, self.phase) {
            (Packet::Psb, _) => {
                // Where only user space is traced, there is no PIP to say that the host runs.
                (self.last_ip, self.context.is_guest) = (Some(0), false);
                (Phase::PsbPlus { offset: self.packet_offset, at: None }, None)
            }
            (Packet::Ovf, _) => (Phase::AfterOverflow, Some(FlowPacket::Ovf)),
            (Packet::Pip { is_guest, .. }, phase) => {
                self.context.is_guest = is_guest;
                (phase, None)
            }
            (Packet::ModeExec { mode, .. }, phase) => {
                self.context.mode = mode;
                (bind_next_fup(phase, Binding::Other), None)
            }
            (Packet::ModeTsx(state), phase) => {
                (bind_next_fup(phase, Binding::Transaction(state)), None)
            }
            (Packet::PtWrite { payload, has_ip: true }, phase) => {
                (bind_next_fup(phase, Binding::PtWrite(payload)), None)
            }
            (
                Packet::ExStop { has_ip: true }
                | Packet::Bep { has_ip: true }
                | Packet::Cfe { has_ip: true, .. },
                phase,
            ) => (bind_next_fup(phase, Binding::Other), None),
            (Packet::Fup(ip), phase) => after_fup(phase, self.expand(ip)),
            (Packet::PsbEnd, Phase::PsbPlus { offset, at }) => {
                (Phase::Plain, Some(FlowPacket::Psb { offset, at }))
            }
            (
                Packet::Tnt(_) | Packet::Tip(_) | Packet::TipPge(_) | Packet::TipPgd(_),
                Phase::PsbPlus { .. },
            ) => return Some(FlowPacket::Bad),
            (Packet::Tip(ip) | Packet::TipPgd(ip), phase) => {
                let (target, stops) = (self.expand(ip), matches!(packet, Packet::TipPgd(_)));
                let found = match phase {
                    Phase::AwaitingTip { at: Some(at), is_abort } => {
                        FlowPacket::Asynchronous(at, AsyncBranch { target, stops, is_abort })
                    }
                    _ if stops => FlowPacket::TipPgd(target),
                    _ => FlowPacket::Tip(target),
                };
                (Phase::Plain, Some(found))
            }
            (Packet::TipPge(ip), _) => (Phase::Plain, self.expand(ip).map(FlowPacket::TipPge)),
            (Packet::Tnt(outcomes), _) => (Phase::Plain, Some(FlowPacket::Tnt(outcomes))),
            (Packet::PtWrite { payload, .. }, phase) => (phase, Some(FlowPacket::PtWrite(payload))),
            (Packet::TraceStop, phase) => (phase, Some(FlowPacket::TraceStop)),
            _ => return None,
        };
        self.phase = phase;
        found
    }

    #[inline(always)]
    fn expand(&mut self, ip: Ip) -> Option<u64> {
        let address = ip.expand(self.last_ip);
        self.last_ip = address.or(self.last_ip);
        address
    }
}

/// As much padding as one load can count. Cores write it by the dozen bytes.
#[inline]
fn leading_zeros(input: &[u8]) -> usize {
    input.first_chunk().map_or(0, |&bytes| u128::from_le_bytes(bytes).trailing_zeros() as usize / 8)
}

/// In other phases the packet is only status, as the next FUP is spoken for.
fn bind_next_fup(phase: Phase, binding: Binding) -> Phase {
    match (phase, binding) {
        (Phase::AwaitingFup(_), Binding::Other) => phase,
        (Phase::Plain | Phase::AwaitingFup(_), _) | (Phase::AfterOverflow, Binding::PtWrite(_)) => {
            Phase::AwaitingFup(binding)
        }
        _ => phase,
    }
}

fn after_fup(phase: Phase, at: Option<u64>) -> (Phase, Option<FlowPacket>) {
    match phase {
        Phase::PsbPlus { offset, .. } => (Phase::PsbPlus { offset, at }, None),
        Phase::AfterOverflow => (Phase::Plain, at.map(FlowPacket::FupAfterOvf)),
        Phase::AwaitingFup(Binding::Transaction(Transaction::Aborted)) => {
            (Phase::AwaitingTip { at, is_abort: true }, None)
        }
        Phase::AwaitingFup(Binding::PtWrite(payload)) if at.is_none() => {
            (Phase::Plain, Some(FlowPacket::PtWrite(payload)))
        }
        Phase::AwaitingFup(what) => (Phase::Plain, at.map(|at| FlowPacket::Fup { at, what })),
        _ => (Phase::AwaitingTip { at, is_abort: false }, None),
    }
}

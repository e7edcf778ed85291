//! The fast walk, over edges that are in the cache and the commonest packets.
//!
//! It only ever does what the decoder's own walk would do, and leaves all else to that.

use core::hint::select_unpredictable;

use super::cache::Arrival;
use super::indirect::Indirect;
use super::returns::Returns;
use super::steps::CAPACITY;
use super::{Cache, Decoder, Step};
use crate::Ip;
use crate::packet::TIP;

/// A short TNT packet holds up to this many outcomes.
const SHORT_TNT: u32 = 6;

/// Outcomes that have been read and not yet used.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pending {
    /// The oldest is the top bit, and the unused bits are 0.
    bits: u64,
    count: u32,
}

impl Pending {
    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.count == 0
    }

    pub(super) fn len(self) -> u32 {
        self.count
    }

    pub(super) fn peek(self) -> Option<bool> {
        (self.count > 0).then_some(self.is_taken())
    }

    /// Whether there is an oldest, and it says taken.
    #[inline(always)]
    fn is_taken(self) -> bool {
        self.bits >> 63 == 1
    }

    /// Adds the low `count` bits, for which there must be room. Any above them are ignored.
    #[inline(always)]
    pub(super) fn append(&mut self, bits: u64, count: u32) {
        self.bits |= bits << 1 << (63 - count) >> self.count;
        self.count += count;
    }

    #[inline(always)]
    pub(super) fn drop_if(&mut self, is_used: bool) {
        self.bits <<= u32::from(is_used);
        self.count -= u32::from(is_used);
    }

    /// Those of the short TNT packets and the padding at the front of `input`, as many as fit.
    #[inline(always)]
    fn gather(input: &mut &[u8]) -> Self {
        let (mut bits, mut count) = (0u64, 0);
        while let [header, rest @ ..] = *input
            && let Some((more, more_bits)) = SHORT_TNTS[usize::from(*header)]
            && count < u64::BITS - SHORT_TNT
        {
            (bits, count) = (bits << more | u64::from(more_bits), count + u32::from(more));
            *input = rest;
        }
        Self { bits: bits << 1 << (63 - count), count }
    }

    /// Only those of the oldest packet, and the bytes up to its end, of the bytes last gathered.
    ///
    /// The decoder's own walk holds one packet's at a time, which decides what is a mismatch.
    fn oldest_packet(mut self, mut gathered: &[u8]) -> (Self, usize) {
        while let [earlier @ .., header] = gathered
            && self.count > short_tnt_count(*header)
        {
            (self.count, gathered) = (self.count - short_tnt_count(*header), earlier);
        }
        self.bits &= !(u64::MAX >> self.count);
        (self, gathered.len())
    }
}

/// Padding counts as a packet of no outcomes.
#[inline(always)]
const fn short_tnt_count(header: u8) -> u32 {
    (header >> 1 | 1).ilog2()
}

/// For each header of a short TNT packet or of padding, how many outcomes it holds, and those.
static SHORT_TNTS: [Option<(u8, u8)>; 256] = {
    let (mut table, mut header) = ([None; 256], 4);
    table[0] = Some((0, 0));
    while header < table.len() {
        let count = short_tnt_count(header as u8);
        table[header] = Some((count as u8, (header >> 1 ^ 1 << count) as u8));
        header += 2;
    }
    table
};

/// The form and payload of the TIP at the front of `input`, if it has an address.
#[inline(always)]
fn peek_tip(input: &[u8]) -> Option<(u8, u64)> {
    let [header, payload @ ..] = *input.first_chunk::<9>()?;
    let form = header >> 5;
    (header & 0x1f == TIP && Ip::length(form) > 0).then_some((form, u64::from_le_bytes(payload)))
}

/// A decoder's place in the cache's graph, held apart so that it stays in registers.
struct Runner<'a> {
    arrivals: &'a [Arrival],
    successors: [&'a [Step]; 2],
    indirect: &'a mut Indirect,
    returns: &'a mut Returns,
    compresses_returns: bool,
    outcomes: Pending,
    step: Step,
    room: &'a mut [Step; CAPACITY],
    length: usize,
    instructions: u64,
}

/// Why a [`Runner`] goes no further on the outcomes that it has.
enum Wants {
    Outcomes,
    Target,
    SlowWalk,
}

impl Runner<'_> {
    /// Follows direct branches and compressed returns, while it has at least `least` outcomes.
    #[inline(always)]
    fn run(&mut self, least: u32) -> Wants {
        loop {
            while !self.step.is_indirect() {
                let (step, [not_taken, taken]) = (self.step, self.successors);
                let arrival = &self.arrivals[step.index()];
                let next =
                    select_unpredictable(self.outcomes.is_taken(), taken, not_taken)[step.index()];
                if self.outcomes.count < u32::from(step.uses_outcome()) | least {
                    return if least == 1 { Wants::Outcomes } else { Wants::SlowWalk };
                }
                if next == Step::NONE || self.length >= CAPACITY {
                    return Wants::SlowWalk;
                }
                self.leave(arrival, next);
                self.outcomes.drop_if(step.uses_outcome());
                self.returns.push_if(step.pushes_return(), arrival.return_address);
            }
            if self.length >= CAPACITY {
                return Wants::SlowWalk;
            }
            if !(self.step.uses_outcome() & self.compresses_returns) || self.outcomes.is_empty() {
                return Wants::Target;
            }
            if self.take_compressed_return().is_none() {
                return Wants::SlowWalk;
            }
        }
    }

    #[inline(always)]
    fn take_compressed_return(&mut self) -> Option<()> {
        let arrival = &self.arrivals[self.step.index()];
        let target = self.returns.top().filter(|_| self.outcomes.is_taken())?;
        let next = self.indirect.get(arrival.block, target)?;
        self.outcomes.drop_if(true);
        self.returns.pop_if(true);
        self.leave(arrival, next);
        Some(())
    }

    #[inline(always)]
    fn take_indirect(&mut self, target: u64) -> Option<()> {
        let arrival = &self.arrivals[self.step.index()];
        let next = self.indirect.get(arrival.block, target)?;
        self.returns.pop_if(self.step.uses_outcome());
        self.returns.push_if(self.step.pushes_return(), arrival.return_address);
        self.leave(arrival, next);
        Some(())
    }

    /// Goes out of a block by a step, for which there must be room.
    #[inline(always)]
    fn leave(&mut self, block: &Arrival, next: Step) {
        self.instructions += u64::from(block.instructions);
        (self.step, self.room[self.length % CAPACITY]) = (next, next);
        self.length += 1;
    }
}

impl Decoder {
    #[inline(never)]
    pub(super) fn sprint(&mut self, input: &mut &[u8], cache: &mut Cache) {
        let Some(mut last_ip) = self.reader.last_ip.filter(|_| self.reader.is_plain()) else {
            return;
        };
        let mut runner = Runner {
            arrivals: &cache.arrivals,
            successors: cache.successors.each_ref().map(|it| &it[..cache.arrivals.len()]),
            indirect: &mut cache.indirect,
            returns: &mut self.returns,
            compresses_returns: !self.config.spells_out_returns,
            outcomes: self.outcomes,
            step: self.arrival,
            room: &mut self.steps.room,
            length: self.steps.length,
            instructions: self.instructions,
        };
        // The input that is left, and how much that was after the last gathering.
        let (mut rest, mut left) = (*input, input.len());
        // The last packet's size places an error. With no outcomes in hand, another is read first.
        let mut last_size = 1;
        loop {
            if runner.outcomes.is_empty() {
                runner.outcomes = Pending::gather(&mut rest);
                left = rest.len();
            }
            // With no packet in hand, an interrupt may come before even a direct jump.
            let least = u32::from(peek_tip(rest).is_none());
            if runner.outcomes.count < least {
                break;
            }
            match runner.run(least) {
                Wants::Outcomes => continue,
                Wants::Target => {}
                Wants::SlowWalk => break,
            }
            let Some((form, payload)) = peek_tip(rest) else {
                if runner.outcomes.is_empty() { continue } else { break }
            };
            if !runner.outcomes.is_empty() {
                // A TIP is deferred past one packet at most.
                let (oldest, _) = runner.outcomes.oldest_packet(&input[..input.len() - left]);
                if oldest.count < runner.outcomes.count {
                    break;
                }
                last_size = 1 + Ip::length(form);
            }
            let target = Ip::expand_parts(form, payload, last_ip);
            let Some(()) = runner.take_indirect(target) else { break };
            (last_ip, rest) = (target, &rest[1 + Ip::length(form)..]);
        }
        let Runner { mut outcomes, step, length, instructions, .. } = runner;
        if rest.len() == left {
            let (oldest, end) = outcomes.oldest_packet(&input[..input.len() - left]);
            (outcomes, rest, last_size) = (oldest, &input[end..], 1);
        }
        if rest.len() < input.len() {
            self.reader.skip(input.len() - rest.len(), last_size, last_ip);
        }
        (*input, self.outcomes, self.arrival) = (rest, outcomes, step);
        (self.steps.length, self.instructions) = (length, instructions);
        self.ip = cache.edge(step).target.unwrap_or(self.ip);
    }
}

//! The fast walk, over edges that are in the cache and the commonest packets.
//!
//! It only ever does what the decoder's own walk would do, and leaves all else to that.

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
        (self.count > 0).then_some(self.bits >> 63 == 1)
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

    /// Takes in the short TNT packets and the padding at the front of `input`.
    #[inline(always)]
    fn gather(&mut self, input: &mut &[u8]) {
        while let [header, rest @ ..] = *input
            && header & 1 == 0
            && *header != 2
            && self.count < u64::BITS - SHORT_TNT
        {
            self.append((header >> 1).into(), short_tnt_count(*header));
            *input = rest;
        }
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
fn short_tnt_count(header: u8) -> u32 {
    (header >> 1 | 1).ilog2()
}

/// The form and payload of the TIP at the front of `input`, if it has an address.
#[inline(always)]
fn peek_tip(input: &[u8]) -> Option<(u8, u64)> {
    let [header, payload @ ..] = *input.first_chunk::<9>()?;
    let form = header >> 5;
    (header & 0x1f == TIP && Ip::length(form) > 0).then_some((form, u64::from_le_bytes(payload)))
}

impl Decoder {
    #[inline(never)]
    pub(super) fn sprint(&mut self, input: &mut &[u8], cache: &mut Cache) {
        let Some(mut last_ip) = self.reader.last_ip.filter(|_| self.reader.is_plain()) else {
            return;
        };
        let (mut rest, mut outcomes, mut step) = (*input, self.outcomes, self.arrival);
        let (mut length, mut instructions) = (self.steps.length, self.instructions);
        let (returns, compresses) = (&mut self.returns, !self.config.spells_out_returns);
        // How much of the input was left after the last gathering.
        let mut left = input.len();
        // The last packet's size places an error. With no outcomes in hand, another is read first.
        let mut last_size = 1;
        'walk: while length < CAPACITY {
            if outcomes.is_empty() {
                outcomes.gather(&mut rest);
                left = rest.len();
                // With no packet in hand, an interrupt may come before even a direct jump.
                if outcomes.is_empty() && peek_tip(rest).is_none() {
                    break;
                }
            }
            let arrivals = &cache.arrivals[..];
            let successors = &cache.successors[..arrivals.len()];
            while !step.is_indirect() {
                let arrival = &arrivals[step.index()];
                let next = successors[step.index()][(outcomes.bits >> 63) as usize];
                if u32::from(step.uses_outcome()) > outcomes.count || next == Step::NONE {
                    break 'walk;
                }
                outcomes.drop_if(step.uses_outcome());
                returns.push_if(step.pushes_return(), arrival.return_address);
                instructions += u64::from(arrival.instructions);
                (step, self.steps.room[length % CAPACITY]) = (next, next);
                length += 1;
                if outcomes.is_empty() || length == CAPACITY {
                    continue 'walk;
                }
            }

            let (arrival, is_return) = (arrivals[step.index()], step.uses_outcome());
            let is_compressed = is_return && compresses && !outcomes.is_empty();
            let (target, size) = if is_compressed {
                let Some(target) = returns.top().filter(|_| outcomes.bits >> 63 == 1) else {
                    break;
                };
                (target, 0)
            } else {
                let Some((form, payload)) = peek_tip(rest) else { break };
                if !outcomes.is_empty() {
                    // A TIP is deferred past one packet at most.
                    let (oldest, _) = outcomes.oldest_packet(&input[..input.len() - left]);
                    if oldest.count < outcomes.count {
                        break;
                    }
                    last_size = 1 + Ip::length(form);
                }
                (Ip::expand_parts(form, payload, last_ip), 1 + Ip::length(form))
            };
            let recent = cache.recent_step(arrival.block, target);
            let Some(next) = recent.or_else(|| cache.indirect_step(arrival.block, target)) else {
                break;
            };
            outcomes.drop_if(is_compressed);
            (last_ip, rest) = (if is_compressed { last_ip } else { target }, &rest[size..]);
            returns.pop_if(is_return);
            returns.push_if(step.pushes_return(), arrival.return_address);
            instructions += u64::from(arrival.instructions);
            (step, self.steps.room[length % CAPACITY]) = (next, next);
            length += 1;
        }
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

//! The fast walk, over edges that are in the cache and over TNT and TIP packets.
//!
//! It only ever does what the rules would do, and leaves all else to them.

use hwtrace_flow::{BlockId, Cache, EdgeId, Exit, Links, ReturnStack};

use super::state::{State, TntBits};
use super::walk::CAPACITY;
use crate::Ip;
use crate::packet::TIP;

/// A short TNT packet holds up to this many outcomes.
pub(super) const SHORT_TNT: u32 = 6;

/// The outcomes of the short TNT packets and the padding at the front of `input`, as many as fit.
#[inline]
fn gather(input: &mut &[u8]) -> TntBits {
    let (mut bits, mut count) = (0u64, 0);
    while let [header, rest @ ..] = *input
        && let Some((more, more_bits)) = SHORT_TNTS[usize::from(*header)]
        && count < u64::BITS - SHORT_TNT
    {
        (bits, count) = (bits << more | u64::from(more_bits), count + u32::from(more));
        *input = rest;
    }
    TntBits::new(bits, count)
}

/// Only those of the oldest packet, and the bytes up to its end, of the bytes last gathered.
///
/// The rules hold one packet's outcomes at a time, which decides what is a mismatch.
fn oldest_packet(mut outcomes: TntBits, mut gathered: &[u8]) -> (TntBits, usize) {
    while let [earlier @ .., header] = gathered
        && outcomes.count > short_tnt_count(*header)
    {
        (outcomes.count, gathered) = (outcomes.count - short_tnt_count(*header), earlier);
    }
    outcomes.bits &= !(u64::MAX >> outcomes.count);
    (outcomes, gathered.len())
}

/// Padding counts as a packet of no outcomes.
#[inline]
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
#[inline]
fn peek_tip(input: &[u8]) -> Option<(u8, u64)> {
    let (&header, rest) = input.split_first()?;
    let form = header >> 5;
    if header & 0x1f != TIP || Ip::length(form) == 0 {
        return None;
    }
    let payload = match rest.first_chunk() {
        Some(&payload) => u64::from_le_bytes(payload),
        None => rest.get(..Ip::length(form))?.iter().rfold(0, |all, &it| all << 8 | u64::from(it)),
    };
    Some((form, payload))
}

/// A decoder's place in the graph, held apart so that it stays in registers.
struct Walker<'a> {
    links: Links<'a>,
    returns: &'a mut ReturnStack,
    compresses_returns: bool,
    outcomes: TntBits,
    block: BlockId,
    buffer: &'a mut [EdgeId; CAPACITY],
    length: usize,
}

/// Why a [`Walker`] goes no further on the outcomes that it has.
enum Needs {
    Outcomes,
    Target,
    Rules,
}

impl Walker<'_> {
    /// Follows direct branches and compressed returns, while it has at least `least` outcomes.
    // With plain `#[inline]` on this path, `report` of PT runs 2% more instructions.
    #[inline(always)]
    fn run(&mut self, least: u32) -> Needs {
        loop {
            self.run_direct(least);
            let (block, has_outcome) = (self.block, !self.outcomes.is_empty());
            if self.length >= CAPACITY {
                return Needs::Rules;
            }
            let (exit, is_taken) = if block.is_indirect() {
                if !(block.uses_outcome() & self.compresses_returns & has_outcome) {
                    return Needs::Target;
                }
                (Exit::Return(self.returns.top()), self.outcomes.is_taken())
            } else if self.outcomes.count < u32::from(block.uses_outcome()) | least {
                return if least == 1 { Needs::Outcomes } else { Needs::Rules };
            } else {
                (Exit::Direct, block.edge(self.outcomes.is_taken()).is_taken())
            };
            let (edge, next) = self.links.branch(block, exit);
            if !is_taken || next == BlockId::NONE {
                return Needs::Rules;
            }
            if block.is_indirect() {
                self.returns.take();
            } else {
                self.returns.push_if_call(block);
            }
            self.outcomes.drop_if(block.uses_outcome());
            self.step(edge, next);
        }
    }

    /// Follows the direct branches that stay in their region. Here is where the time goes.
    #[inline(always)]
    fn run_direct(&mut self, least: u32) {
        while !self.block.is_indirect() && self.length < CAPACITY {
            let (block, edge) = (self.block, self.block.edge(self.outcomes.is_taken()));
            let next = self.links.successor(edge);
            if next == BlockId::NONE
                || self.outcomes.count < u32::from(block.uses_outcome()) | least
            {
                break;
            }
            self.step(edge, next);
            self.outcomes.drop_if(block.uses_outcome());
            self.returns.push_if_call(block);
        }
    }

    #[inline(always)]
    fn take_indirect(&mut self, target: u64) -> Option<()> {
        let (edge, next) = self.links.branch(self.block, Exit::Target(target));
        if next == BlockId::NONE {
            return None;
        }
        self.returns.pop_if(self.block.uses_outcome());
        self.returns.push_if_call(self.block);
        self.step(edge, next);
        Some(())
    }

    /// Goes along an edge, for which there must be room.
    #[inline]
    fn step(&mut self, edge: EdgeId, next: BlockId) {
        (self.block, self.buffer[self.length % CAPACITY]) = (next, edge);
        self.length += 1;
    }
}

/// Walks on from a block that has been found. Says whether it went along any edge.
#[inline(never)]
pub(super) fn walk(state: &mut State, input: &mut &[u8], cache: &mut Cache) -> bool {
    let Some(mut last_ip) = state.plain_last_ip() else { return false };
    let mut walker = Walker {
        links: cache.links(state.space),
        returns: &mut state.returns,
        compresses_returns: !state.config.disables_ret_compression,
        outcomes: state.outcomes,
        block: state.block,
        buffer: &mut state.walk.buffer,
        length: state.walk.length,
    };
    // The input that is left, and how much that was after the last gathering.
    let (mut rest, mut left) = (*input, input.len());
    // The last packet's size places an error. With no outcomes in hand, another is read first.
    let mut last_size = 1;
    loop {
        if walker.outcomes.is_empty() {
            walker.outcomes = gather(&mut rest);
            left = rest.len();
        }
        // With no packet in hand, an interrupt may come before even a direct jump.
        let tip = peek_tip(rest);
        let least = u32::from(tip.is_none());
        if walker.outcomes.count < least {
            break;
        }
        match walker.run(least) {
            Needs::Outcomes => continue,
            Needs::Target => {}
            Needs::Rules => break,
        }
        let Some((form, payload)) = tip else {
            if walker.outcomes.is_empty() { continue } else { break }
        };
        if !walker.outcomes.is_empty() {
            // A TIP is deferred past one packet at most.
            let (oldest, _) = oldest_packet(walker.outcomes, &input[..input.len() - left]);
            if oldest.count < walker.outcomes.count {
                break;
            }
            last_size = 1 + Ip::length(form);
        }
        let target = Ip::expand_parts(form, payload, last_ip);
        let Some(()) = walker.take_indirect(target) else { break };
        (last_ip, rest) = (target, &rest[1 + Ip::length(form)..]);
    }
    let Walker { links, mut outcomes, block, buffer, length, .. } = walker;
    if rest.len() == left {
        let (oldest, end) = oldest_packet(outcomes, &input[..input.len() - left]);
        (outcomes, rest, last_size) = (oldest, &input[end..], 1);
    }
    let taken = &input[..input.len() - rest.len()];
    state.reader.skip(taken, last_size, last_ip);
    let edges = &buffer[state.walk.length..length];
    state.instructions += edges.iter().map(|&edge| links.instructions(edge)).sum::<u64>();
    let has_moved = !edges.is_empty();
    (*input, state.outcomes, state.block, state.walk.length) = (rest, outcomes, block, length);
    state.ip = cache.graph().block(block).start();
    has_moved
}

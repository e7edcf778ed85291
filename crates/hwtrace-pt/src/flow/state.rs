//! Where a decoder stands in the trace and in the code. The plain and the fast walks move it on.

use hwtrace_flow::{BlockId, ReturnStack};

use super::reader::{Context, FlowPacket, Reader, Timestamp};
use super::walk::Walk;
use crate::Config;

#[derive(Clone, Debug)]
pub(super) struct State {
    pub(super) config: Config,
    pub(super) reader: Reader,
    pub(super) tracing: Tracing,
    /// The next instruction, its block if that has been found, and the space that was found in.
    pub(super) ip: u64,
    pub(super) block: BlockId,
    pub(super) space: u32,
    pub(super) context: Context,
    /// What the trace has said that the walk has yet to reach.
    pub(super) outcomes: TntBits,
    pub(super) packet: Option<FlowPacket>,
    pub(super) returns: ReturnStack,
    pub(super) walk: Walk,
    pub(super) instructions: u64,
    /// The time of the last packet whose instruction the walk has reached.
    pub(super) latched: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tracing {
    Off,
    /// Any address will do to go on from. If code was missing, this was its space.
    Lost(Option<u32>),
    /// A FUP has said that tracing is on. Some cores say so wrongly, which the next packet shows.
    Resuming,
    On,
}

impl State {
    pub(super) fn new(config: Config) -> Self {
        let reader = Reader::new(config);
        Self {
            config,
            context: reader.context,
            reader,
            tracing: Tracing::Off,
            ip: 0,
            block: BlockId::NONE,
            space: 0,
            outcomes: TntBits::default(),
            packet: None,
            returns: ReturnStack::new(!config.disables_ret_compression),
            walk: Walk::new(),
            instructions: 0,
            latched: Timestamp::default(),
        }
    }

    /// The last address sent, if the next TNT and TIP packets mean just what they say.
    #[inline]
    pub(super) fn plain_last_ip(&self) -> Option<u64> {
        let is_plain =
            self.packet.is_none() && self.context == self.reader.context && self.reader.is_plain();
        self.reader.last_ip.filter(|_| is_plain)
    }
}

/// Outcomes that have been read and not yet used.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TntBits {
    /// The oldest is the top bit, and the unused bits are 0.
    pub(super) bits: u64,
    pub(super) count: u32,
}

impl TntBits {
    /// The low `count` bits, of which there are fewer than 64. Any above them are ignored.
    #[inline]
    pub(super) fn new(bits: u64, count: u32) -> Self {
        Self { bits: bits << 1 << (63 - count), count }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.count == 0
    }

    pub(super) fn peek(self) -> Option<bool> {
        (self.count > 0).then_some(self.is_taken())
    }

    /// Whether there is an oldest, and it says taken.
    #[inline]
    pub(super) fn is_taken(self) -> bool {
        self.bits >> 63 == 1
    }

    #[inline]
    pub(super) fn drop_if(&mut self, is_used: bool) {
        self.bits <<= u32::from(is_used);
        self.count -= u32::from(is_used);
    }
}

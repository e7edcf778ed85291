//! The bits of the events packet, and their names (Arm ARM, "Events packet").

use crate::Midr;

bitflags::bitflags! {
    /// What happened to a sampled operation.
    ///
    /// Bits without a constant, which each core may define for itself, are kept.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Events: u64 {
        /// `exception`: the operation generated an exception.
        const EXCEPTION = 1 << 0;
        /// `retired`: the operation took effect: it was not merely speculated.
        const RETIRED = 1 << 1;
        /// `l1d-access`: it accessed the level 1 data cache.
        const L1D_ACCESS = 1 << 2;
        /// `l1d-refill`: it missed the level 1 data cache.
        const L1D_REFILL = 1 << 3;
        /// `tlb-access`: it accessed the data TLB.
        const TLB_ACCESS = 1 << 4;
        /// `tlb-walk`: it missed the TLB, and the page tables were walked.
        const TLB_WALK = 1 << 5;
        /// `not-taken`: its condition failed.
        const NOT_TAKEN = 1 << 6;
        /// `mispredicted`: the branch was mispredicted.
        const MISPREDICTED = 1 << 7;
        /// `llc-access`: it accessed the last-level cache.
        const LLC_ACCESS = 1 << 8;
        /// `llc-miss`: it missed the last-level cache.
        const LLC_MISS = 1 << 9;
        /// `remote-access`: it accessed another socket.
        const REMOTE_ACCESS = 1 << 10;
        /// `misaligned`: its alignment cost extra time.
        const MISALIGNED = 1 << 11;
        /// `transactional`: it ran inside a memory transaction.
        const TRANSACTIONAL = 1 << 16;
        /// `partial-predicate`: some elements of its SVE predicate were false.
        const PARTIAL_PREDICATE = 1 << 17;
        /// `empty-predicate`: all elements of its SVE predicate were false.
        const EMPTY_PREDICATE = 1 << 18;
        /// `l2d-access`: it accessed the level 2 data cache.
        const L2D_ACCESS = 1 << 19;
        /// `l2d-miss`: it missed the level 2 data cache.
        const L2D_MISS = 1 << 20;
        /// `modified`: it found its cache line modified.
        const MODIFIED = 1 << 21;
        /// `recently-fetched`: its cache line had only just been fetched.
        const RECENTLY_FETCHED = 1 << 22;
        /// `snooped`: its data was snooped from another cache.
        const SNOOPED = 1 << 23;
        /// `streaming-sve`: it ran in streaming SVE mode.
        const STREAMING_SVE = 1 << 24;
        /// `smcu`: it ran on a shared streaming-mode compute unit.
        const SMCU = 1 << 25;
    }
}

pub(crate) struct Event {
    pub(crate) flag: Events,
    name: &'static str,
    pub(crate) perf_name: &'static str,
}

const fn event(flag: Events, name: &'static str, perf_name: &'static str) -> Event {
    Event { flag, name, perf_name }
}

static ARCHITECTED: &[Event] = &[
    event(Events::EXCEPTION, "exception", "EXCEPTION-GEN"),
    event(Events::RETIRED, "retired", "RETIRED"),
    event(Events::L1D_ACCESS, "l1d-access", "L1D-ACCESS"),
    event(Events::L1D_REFILL, "l1d-refill", "L1D-REFILL"),
    event(Events::TLB_ACCESS, "tlb-access", "TLB-ACCESS"),
    event(Events::TLB_WALK, "tlb-walk", "TLB-REFILL"),
    event(Events::NOT_TAKEN, "not-taken", "NOT-TAKEN"),
    event(Events::MISPREDICTED, "mispredicted", "MISPRED"),
    event(Events::LLC_ACCESS, "llc-access", "LLC-ACCESS"),
    event(Events::LLC_MISS, "llc-miss", "LLC-REFILL"),
    event(Events::REMOTE_ACCESS, "remote-access", "REMOTE-ACCESS"),
    event(Events::MISALIGNED, "misaligned", "ALIGNMENT"),
    event(Events::TRANSACTIONAL, "transactional", "TXN"),
    event(Events::PARTIAL_PREDICATE, "partial-predicate", "SVE-PARTIAL-PRED"),
    event(Events::EMPTY_PREDICATE, "empty-predicate", "SVE-EMPTY-PRED"),
    event(Events::L2D_ACCESS, "l2d-access", "L2D-ACCESS"),
    event(Events::L2D_MISS, "l2d-miss", "L2D-MISS"),
    event(Events::MODIFIED, "modified", "HITM"),
    event(Events::RECENTLY_FETCHED, "recently-fetched", "LFB"),
    event(Events::SNOOPED, "snooped", "SNOOPED"),
    event(Events::STREAMING_SVE, "streaming-sve", "STREAMING-SVE"),
    event(Events::SMCU, "smcu", "SMCU"),
];

static NEOVERSE_N1: &[Event] =
    &[event(Events::from_bits_retain(1 << 12), "late-prefetch", "LATE-PREFETCH")];

impl Events {
    /// The flag with this name, such as `l1d-refill`, among those that every core shares.
    pub fn named(name: &str) -> Option<Self> {
        ARCHITECTED.iter().find(|event| event.name == name).map(|event| event.flag)
    }

    /// The names of the set flags, from the lowest bit up. `Events::all().names()` lists them all.
    pub fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        self.known(None).map(|event| event.name)
    }

    /// As [`names`](Self::names), followed by the core's own: `late-prefetch` on Neoverse N1.
    pub fn names_for(self, midr: Option<Midr>) -> impl Iterator<Item = &'static str> + Clone {
        self.known(midr).map(|event| event.name)
    }

    pub(crate) fn known(self, midr: Option<Midr>) -> impl Iterator<Item = &'static Event> + Clone {
        let is_n1 = midr.is_some_and(|midr| midr.same_core(Midr::NEOVERSE_N1));
        let own = if is_n1 { NEOVERSE_N1 } else { &[] };
        ARCHITECTED.iter().chain(own).filter(move |event| self.contains(event.flag))
    }
}

//! In `perf_event.h`: `struct perf_branch_entry`.

use crate::bitfields;
use crate::{BranchSampleType, Encoder, Error, Reader, Words};

type Field = (u32, u32);

const CYCLES: Field = (4, 16);
const TYPE: Field = (20, 4);
const SPECULATION: Field = (24, 2);
const NEW_TYPE: Field = (26, 4);
const PRIVILEGE: Field = (30, 3);
const WIDE_FIELDS: [Field; 5] = [CYCLES, TYPE, SPECULATION, NEW_TYPE, PRIVILEGE];

/// The last branches before a sample, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct BranchStack<'a> {
    hardware_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
}

impl<'a> BranchStack<'a> {
    /// Reads a branch stack laid out as `format` says.
    ///
    /// # Errors
    ///
    /// If the bytes end before it does.
    pub fn parse(r: &mut Reader<'a>, format: BranchSampleType) -> Result<Self, Error> {
        let count = r.u64("branch stack")?;
        let indexed = format.contains(BranchSampleType::HW_INDEX);
        let counters = if format.contains(BranchSampleType::COUNTERS) { count } else { 0 };
        Ok(Self {
            hardware_index: if indexed { Some(r.u64("branch stack")?) } else { None },
            entries: r.words(count.saturating_mul(3), "branch stack")?,
            counters: r.words(counters, "branch counters")?,
        })
    }

    /// Where in the hardware's ring the newest branch lay.
    pub fn hardware_index(&self) -> Option<u64> {
        self.hardware_index.filter(|&index| index != u64::MAX)
    }

    /// The branches, newest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Branch> + use<'a> {
        let counters = self.counters;
        self.entries.chunks(3).enumerate().map(move |(index, entry)| {
            let [from, to, flags] =
                core::array::from_fn(|word| entry.get(word).unwrap_or_default());
            let flags = bitfields::read(entry.endian(), flags, &WIDE_FIELDS);
            Branch { from, to, flags, counters: counters.get(index) }
        })
    }

    pub(crate) fn encode(&self, format: BranchSampleType, out: &mut Encoder<'_>) {
        out.u64(self.iter().len() as u64);
        if format.contains(BranchSampleType::HW_INDEX) {
            out.u64(self.hardware_index.unwrap_or(u64::MAX));
        }
        for Branch { from, to, flags, .. } in self.iter() {
            out.words([from, to, bitfields::write(out.endian(), flags, &WIDE_FIELDS)]);
        }
        if format.contains(BranchSampleType::COUNTERS) {
            out.words(self.iter().map(|branch| branch.counters.unwrap_or_default()));
        }
    }
}

impl PartialEq for BranchStack<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.hardware_index() == other.hardware_index() && self.iter().eq(other.iter())
    }
}

impl Eq for BranchStack<'_> {}

/// One entry of a [`BranchStack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    from: u64,
    to: u64,
    flags: u64,
    counters: Option<u64>,
}

impl Branch {
    /// The branch instruction's address.
    pub fn ip(&self) -> u64 {
        self.from
    }

    /// Where it went.
    pub fn target(&self) -> u64 {
        self.to
    }

    /// Whether it was mispredicted, if the hardware says.
    pub fn mispredicted(&self) -> Option<bool> {
        (self.flags & 3 != 0).then_some(self.flags & 1 != 0)
    }

    /// Whether it ran inside a transaction.
    pub fn in_transaction(&self) -> bool {
        self.flags & 4 != 0
    }

    /// Whether it is a transaction's abort.
    pub fn is_abort(&self) -> bool {
        self.flags & 8 != 0
    }

    /// The cycles since the branch before.
    pub fn cycles(&self) -> Option<u16> {
        self.field(CYCLES)
    }

    /// Its `PERF_BR_*` type. For type 15, see [`extended_kind`](Self::extended_kind).
    pub fn kind(&self) -> Option<u16> {
        self.field(TYPE)
    }

    /// Its `PERF_BR_NEW_*` type.
    pub fn extended_kind(&self) -> Option<u16> {
        (self.kind() == Some(15)).then(|| self.field(NEW_TYPE).unwrap_or(0))
    }

    /// Its `PERF_BR_SPEC_*` outcome.
    pub fn speculation(&self) -> Option<u16> {
        self.field(SPECULATION)
    }

    /// Its `PERF_BR_PRIV_*` level.
    pub fn privilege(&self) -> Option<u16> {
        self.field(PRIVILEGE)
    }

    /// The event counts since the branch before, packed as the PMU's capabilities describe.
    pub fn counters(&self) -> Option<u64> {
        self.counters
    }

    /// The kernel writes 0 where it does not know.
    fn field(&self, (position, width): Field) -> Option<u16> {
        Some((self.flags >> position & ((1 << width) - 1)) as u16).filter(|&value| value != 0)
    }
}

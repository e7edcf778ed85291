use std::mem::{Discriminant, discriminant};

use hwtrace_abi::RecordType;
use hwtrace_time::InvalidConversion;
use rustc_hash::FxHashMap;

use crate::wrapper::Wrapper;
use crate::{Feature, Position, limits};

/// A part of a recording that could not be read, while the rest could.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The recorder was killed before it wrote the sections that end a file.
    #[error(
        "the recording was never finished, as when its recorder is killed: its records end at {0}, \
         and it lacks the sections that would follow them"
    )]
    Unfinished(Position),
    /// The bytes end before the records do.
    #[error("the recording is cut off at {0}")]
    Cut(Position),
    /// Some bytes among the records are no record.
    #[error("skipped {length} damaged bytes at {position}")]
    #[non_exhaustive]
    Damaged {
        /// The first of them.
        position: Position,
        /// How many there are.
        length: u64,
    },
    /// A pipe goes on after its last record, as when perf's messages went the same way.
    #[error("ignored the bytes after the last record, from {0}")]
    TrailingBytes(Position),
    /// Records of a type that this version does not know were passed over.
    #[error("skipped records of the unknown type {0}")]
    UnknownRecord(RecordType),
    /// One of the tool's own records is malformed.
    #[error("ignored the {kind} record at {position}: {cause}")]
    #[non_exhaustive]
    BadRecord {
        /// Its type.
        kind: RecordType,
        /// Where it is.
        position: Position,
        /// What is wrong with it.
        cause: hwtrace_abi::Error,
    },
    /// An optional section is malformed.
    #[error("ignored the {0} section: {1}")]
    BadFeature(Feature, hwtrace_abi::Error),
    /// The list of an event's ids lies outside the file, or is too long. The number is the event's
    /// index.
    #[error("the ids of event {0} are damaged or pass the limit of {limit}, so its samples may not name it", limit = limits::IDS)]
    BadIds(usize),
    /// The parameters that turn counter values into times are impossible.
    #[error("ignored the recording's clock parameters: {0}")]
    BadClock(InvalidConversion),
    /// The compressed records could be read only up to a point.
    #[error("the compressed records end early, at {position}: {cause}")]
    #[non_exhaustive]
    Decompression {
        /// How far they were read.
        position: Position,
        /// The decoder's complaint, or the limit that was passed.
        cause: String,
    },
    /// The recording was compressed whole, and the end of that is missing.
    #[error("its {0} stream is cut off")]
    CutWrapper(Wrapper),
    /// The recording was compressed whole, and that is damaged or passes a limit.
    #[error(
        "{wrapper} gave the recording up to {position}, and it may be wrong or incomplete: {cause}"
    )]
    #[non_exhaustive]
    BadWrapper {
        /// How it was compressed.
        wrapper: Wrapper,
        /// How far it was unpacked.
        position: Position,
        /// The decoder's complaint, or the limit that was passed.
        cause: String,
    },
    /// Packed records hold more of the tool's own records than any recorder puts there.
    #[error("ignored the tool's records from {0} on, as they pass the limit of {mib} MiB", mib = limits::PACKED_TOOL_BYTES >> 20)]
    TooManyToolRecords(Position),
    /// Damage came so often that reading did not resume after it here.
    #[error("gave up at {0}, after the limit of {limit} damaged places", limit = limits::RESUMPTIONS)]
    TooMuchDamage(Position),
    /// The main file of `perf record --threads` was opened without the files beside it.
    #[error(
        "its samples are in the `data.N` files of `perf record --threads`; give their directory"
    )]
    NoThreadFiles,
    /// A snapshot's device, buffer or copy of memory cannot be used. The text says which, and why.
    #[error("left out of the snapshot: {0}")]
    Snapshot(String),
    /// There were too many warnings of some kind to keep them all.
    #[error("there are more such warnings than are listed")]
    More,
}

impl Warning {
    /// Where records were lost, if this warning means that some were.
    pub fn loss(&self) -> Option<Position> {
        match *self {
            Self::Unfinished(position)
            | Self::Cut(position)
            | Self::TooManyToolRecords(position)
            | Self::Damaged { position, .. }
            | Self::BadWrapper { position, .. }
            | Self::Decompression { position, .. }
            | Self::BadRecord { kind: RecordType::AUXTRACE, position, .. } => Some(position),
            _ => None,
        }
    }
}

/// A bounded list. Each kind has its own limit, so that a flood of one cannot hide another.
#[derive(Debug, Default)]
pub(crate) struct Warnings {
    list: Vec<Warning>,
    counts: FxHashMap<Discriminant<Warning>, usize>,
    has_overflowed: bool,
}

impl Warnings {
    pub(crate) fn push(&mut self, warning: Warning) {
        let count = self.counts.entry(discriminant(&warning)).or_default();
        if *count < limits::WARNINGS {
            *count += 1;
            self.list.push(warning);
        } else if !std::mem::replace(&mut self.has_overflowed, true) {
            self.list.push(Warning::More);
        }
    }

    pub(crate) fn as_slice(&self) -> &[Warning] {
        &self.list
    }
}

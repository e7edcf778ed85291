use hwtrace_abi::Pid;
use hwtrace_data::AuxKind;

use crate::gap::GapReason;
use crate::timeline::MAX_POKED_BYTES;

/// Something that makes a recording's rows less complete or less certain than they look.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A part of the file could not be read.
    #[error(transparent)]
    Data(hwtrace_data::Warning),
    /// A binary that was needed cannot be used, so its addresses have no symbols.
    #[error("no symbols: {0}")]
    Binary(hwtrace_symbols::Error),
    /// Some or all of a jitdump's functions were left out.
    #[error(transparent)]
    JitDump(hwtrace_symbols::Error),
    /// The kernel changed more of its code than is kept.
    #[error(
        "the kernel's patches pass the limit of {} MiB; later ones are left out, so its flow may \
         be wrong after them",
        MAX_POKED_BYTES >> 20
    )]
    TooManyPokes,
    /// A binary is used without one of its parts, such as its MiniDebugInfo or a `.dwo` file.
    #[error("{0}")]
    BinaryPart(hwtrace_symbols::Error),
    /// The hardware trace is of a kind that gives no rows.
    #[error("{} trace is not decoded, so only ordinary samples give rows", hardware_name(*.0))]
    UndecodedTrace(Option<AuxKind>),
    /// The hardware trace gives no rows, as its decoder's Cargo feature is off.
    #[error("{}", .0.description())]
    FeatureOff(GapReason),
    /// Intel PT was told to leave out which way conditional branches went.
    #[error("the trace was recorded with notnt, so its control flow cannot be followed")]
    NoOutcomes,
    /// The trace cannot be placed in time among the other records.
    #[error(
        "the trace cannot be placed in time, as {0}; threads and mappings are taken as they were \
         at the end"
    )]
    Timeless(Timeless),
    /// In a recording with no times, one address held the code of two files in turn.
    #[error(
        "process {pid} had different code at {address:#x} at different times; its rows there all \
         name the last"
    )]
    #[non_exhaustive]
    Remapped {
        /// The process.
        pid: Pid,
        /// One such address.
        address: u64,
    },
}

/// Why trace cannot be placed in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Timeless {
    /// The trace has no timestamps.
    #[error("it was recorded without timestamps (ts_enable=1 for SPE, tsc=1 for PT)")]
    NoTimestamps,
    /// The side band has no times.
    #[error("the other records have no times")]
    UntimedSideBand,
    /// The side band is on a clock that the counter does not lead to.
    #[error("the other records use another clock than perf's own")]
    OtherClock,
    /// The recording lacks the parameters that turn the counter into time.
    #[error("the file does not relate the counter to time")]
    NoConversion,
}

fn hardware_name(kind: Option<AuxKind>) -> &'static str {
    match kind {
        Some(AuxKind::INTEL_PT) => "Intel PT",
        Some(AuxKind::INTEL_BTS) => "Intel BTS",
        _ => "this kind of hardware",
    }
}

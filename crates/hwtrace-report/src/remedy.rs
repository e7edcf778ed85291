use std::fmt;
use std::ops::RangeInclusive;

use hwtrace::{Tid, Time};

/// What the user can do about a [`Note`](crate::Note).
///
/// It prints in words that fit any program. Match on it to name your own options instead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Record Arm SPE, or samples with weights.
    RecordLatencies,
    /// Record Arm SPE, or samples with data addresses and sources.
    RecordAccesses,
    /// Record Arm SPE, or samples with branch stacks.
    RecordBranches,
    /// Record samples with call stacks, or control flow.
    RecordStacks,
    /// Record Intel PT or CoreSight.
    RecordFlow,
    /// Record control flow with fine times.
    RecordTimedFlow,
    /// Record CoreSight.
    RecordCoreSight,
    /// Record samples or SPE with times.
    RecordTimes,
    /// Give [`Finder::symfs`](hwtrace::Finder::symfs) a copy of the binaries.
    ProvideBinaries,
    /// Build with DWARF, or put the debug files where the [`Finder`](hwtrace::Finder) looks.
    ProvideDebugInfo,
    /// Choose an event with [`Filter::events`](hwtrace::Filter::events).
    ChooseEvent,
    /// Choose a function with [`Filter::symbols`](hwtrace::Filter::symbols).
    ChooseFunction,
    /// Choose a binary with [`Export::binary`](crate::Export::binary).
    ChooseBinary,
    /// Ask for no [`Weight`](crate::Weight).
    OmitWeight,
    /// See the functions in [`View::Function`](crate::View::Function).
    SeeFunctions,
    /// See the trace buffers in [`info`](crate::info()).
    SeeBuffers,
    /// See the notes of a [`Report`](crate::Report) of that recording alone.
    SeeReport,
    /// See a part of the trace with [`Script::calls`](crate::Script::calls).
    #[non_exhaustive]
    SeeCalls {
        /// The thread, if it is known.
        tid: Option<Tid>,
        /// From the call to its return.
        times: RangeInclusive<Time>,
    },
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RecordLatencies => "record Arm SPE, or samples with weights",
            Self::RecordAccesses => "record Arm SPE, or samples of memory events",
            Self::RecordBranches => "record Arm SPE, or samples with branch stacks",
            Self::RecordStacks => "record samples with call stacks, Intel PT or CoreSight",
            Self::RecordFlow => "record Intel PT or CoreSight",
            Self::RecordTimedFlow => {
                "record Intel PT with `cyc`, or CoreSight with the virtual counter's `timestamp`"
            }
            Self::RecordCoreSight => "record the event `cs_etm//`",
            Self::RecordTimes => {
                "record samples with times, or SPE with `ts_enable=1` and the default clock"
            }
            Self::ProvideBinaries => "provide a copy of the binaries",
            Self::ProvideDebugInfo => "build with debug info, or provide the debug files",
            Self::ChooseEvent => "a filter on events chooses one",
            Self::ChooseFunction => "name it in a filter on symbols",
            Self::ChooseBinary => "name a binary to choose another",
            Self::OmitWeight => "ask for no weight",
            Self::SeeFunctions => "the view `function` lists those that have rows",
            Self::SeeBuffers => "the recording's info lists its buffers",
            Self::SeeReport => "a report of it alone says why",
            Self::SeeCalls { tid, times } => {
                write!(f, "see the calls from {} s to {} s", times.start(), times.end())?;
                if let Some(tid) = tid {
                    write!(f, " in thread {tid}")?;
                }
                return Ok(());
            }
        })
    }
}

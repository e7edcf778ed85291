//! What the user has asked for, before any of it is checked.

use std::num::NonZeroU64;
use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use hwtrace_abi::{Pid, Tid};
use hwtrace_event::{CpuList, Sysfs};
use hwtrace_symbols::BuildIdCache;

use crate::stacks::Stacks;
use crate::{Clock, Trigger};

/// How often to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rate {
    /// Once in this many events or, for SPE, operations.
    Period(NonZeroU64),
    /// This many times a second. Hardware trace cannot do that.
    Frequency(NonZeroU64),
}

/// The methods of [`Recorder`](crate::Recorder) say what each field means.
#[derive(Debug, Default)]
pub(crate) struct Options {
    pub(crate) events: Vec<String>,
    pub(crate) command: Option<Command>,
    pub(crate) processes: Vec<Pid>,
    pub(crate) threads: Vec<Tid>,
    pub(crate) system_wide: bool,
    pub(crate) cpus: Option<CpuList>,
    pub(crate) per_thread: bool,
    pub(crate) rate: Option<Rate>,
    pub(crate) data_size: Option<usize>,
    pub(crate) aux_size: Option<usize>,
    pub(crate) snapshots: bool,
    pub(crate) trigger: Option<Trigger>,
    pub(crate) max_snapshots: Option<NonZeroU64>,
    pub(crate) address_filters: Vec<String>,
    pub(crate) data_addresses: bool,
    pub(crate) is_untimed: bool,
    pub(crate) stacks: Stacks,
    pub(crate) weights: bool,
    pub(crate) clock: Option<Clock>,
    pub(crate) windows: Vec<Range<Duration>>,
    pub(crate) is_compressed: bool,
    pub(crate) command_line: Vec<String>,
    pub(crate) sysfs: Sysfs,
    pub(crate) cache: Option<BuildIdCache>,
}

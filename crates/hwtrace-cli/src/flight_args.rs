//! The arguments of `record` that choose which trace is kept.

use std::num::NonZeroU64;
use std::time::Duration;

use clap::Args;
use hwtrace_record::{Recorder, Trigger};

use crate::read_args::duration;

#[derive(Debug, Args)]
pub(crate) struct Flight {
    /// Keep only the trace that led up to each call of this function, and at each SIGUSR2
    #[arg(long, value_name = "SYMBOL[@FILE]")]
    snapshot_on: Option<String>,
    /// Take the snapshot as a call ends, if it took longer than this, such as 5ms. Needs root
    #[arg(long, value_name = "DURATION", requires = "snapshot_on", value_parser = duration)]
    longer_than: Option<Duration>,
    /// Stop tracing after this many snapshots
    #[arg(long, value_name = "COUNT")]
    max_snapshots: Option<NonZeroU64>,
    /// Trace only some code with PT or CoreSight, as in 'filter parse @ ./app'
    #[arg(long, value_name = "FILTERS")]
    filter: Vec<String>,
}

impl Flight {
    pub(crate) fn apply(&self, mut recorder: Recorder) -> Recorder {
        if let Some(function) = &self.snapshot_on {
            let mut trigger = Trigger::call_of(function);
            if let Some(duration) = self.longer_than {
                trigger = trigger.longer_than(duration);
            }
            recorder = recorder.snapshot_on(trigger);
        }
        if let Some(count) = self.max_snapshots {
            recorder = recorder.max_snapshots(count);
        }
        for filter in &self.filter {
            recorder = recorder.address_filter(filter);
        }
        recorder
    }
}

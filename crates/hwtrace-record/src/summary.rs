use std::fmt;
use std::process::ExitStatus;

use crate::{Firing, Note};

/// What a recording holds, and what it lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Ordinary samples.
    pub samples: u64,
    /// Bytes of hardware trace.
    pub trace_bytes: u64,
    /// Records that the kernel dropped because a ring was full.
    pub lost_records: u64,
    /// How often hardware trace was lost.
    pub truncations: u64,
    /// The calls that took a snapshot. Those that come before the session wakes share one.
    pub firings: Vec<Firing>,
    /// How the command ended, if it has.
    pub status: Option<ExitStatus>,
    /// What to tell the user, beyond the [notes](crate::Ready::notes) from before the start.
    pub notes: Vec<Note>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.samples, self.trace_bytes) {
            (samples, 0) => write!(f, "{samples} samples")?,
            (0, bytes) => write!(f, "{bytes} bytes of trace")?,
            (samples, bytes) => write!(f, "{samples} samples and {bytes} bytes of trace")?,
        }
        if self.lost_records > 0 {
            write!(f, "; {} records were lost, so try larger rings", self.lost_records)?;
        }
        if self.truncations > 0 && self.trace_bytes == 0 {
            f.write_str("; tracing could not start, as when another process has the sink")?;
        } else if self.truncations > 0 {
            write!(
                f,
                "; trace was lost {} times, so try a larger AUX ring or a longer period",
                self.truncations
            )?;
        }
        Ok(())
    }
}

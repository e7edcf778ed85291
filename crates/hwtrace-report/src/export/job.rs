//! What each format's writer takes and gives.

use std::io::Write;
use std::time::Duration;

use hwtrace_analysis::Weight;

use super::error::ExportError;
use crate::Remarks;

/// What the methods of [`Export`](crate::Export) have set.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    #[cfg_attr(not(any(feature = "parquet", feature = "flamegraph")), allow(dead_code))]
    pub(super) name: Option<String>,
    pub(super) binary: Option<String>,
    pub(super) inlined: bool,
    pub(super) weight: Weight,
    #[cfg_attr(not(feature = "perfetto"), allow(dead_code))]
    pub(super) min_duration: Duration,
}

pub(super) type Sink<'a> = &'a mut (dyn Write + Send);
pub(super) type Outcome = Result<Remarks, ExportError>;

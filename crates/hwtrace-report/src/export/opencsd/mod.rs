//! CoreSight trace as a snapshot folder, which OpenCSD's tools read.

use std::path::Path;

use hwtrace::Query;

use super::{Export, ExportError, Outcome};

pub(super) fn write(_: &Export, _: &Query<'_>, _: &Path) -> Outcome {
    Err(ExportError::Unsuitable("`opencsd` cannot be written yet".to_owned()))
}

//! What the frames of a stack are called.

use std::borrow::Cow;

use hwtrace_analysis::Function;
use hwtrace_analysis::calls::{Call, Label};

use crate::views::file_name;

pub(crate) const UNKNOWN: &str = "[unknown]";
const UNTRACED: &str = "[not traced]";

/// Code with no symbol goes by its binary's name, in brackets.
pub(crate) fn of_function(function: Function<'_>) -> Cow<'_, str> {
    match (function.symbol(), function.dso().map(file_name)) {
        (Some(symbol), _) => symbol.into(),
        (None, Some(file)) if file.starts_with('[') => file.into(),
        (None, Some(file)) => format!("[{file}]").into(),
        (None, None) => UNKNOWN.into(),
    }
}

pub(crate) fn of_call<'r>(call: &Call<'_, 'r>) -> Cow<'r, str> {
    call.function().map_or(UNTRACED.into(), of_function)
}

pub(crate) fn of_label<'l>(label: &'l Label<'_>) -> Cow<'l, str> {
    match label.name() {
        Some(name) => name.into(),
        None if label.is_inlined() => UNKNOWN.into(),
        None => of_function(label.function()),
    }
}

/// The calls that one frame of a sample stands for, innermost first.
#[cfg(feature = "parquet")]
pub(crate) fn of_frame(
    recording: &hwtrace::Recording<'_>,
    frame: hwtrace::StackFrame,
    inlined: bool,
) -> Vec<std::sync::Arc<str>> {
    let address = Some(frame.lookup_address());
    let location = recording.locate(address);
    let frames = match location {
        Some(location) if inlined => location.frames(),
        _ => Vec::new(),
    };
    let calls = frames.iter().filter(|frame| frame.is_inlined());
    let mut names = Vec::from_iter(calls.map(|call| call.function().unwrap_or(UNKNOWN).into()));
    let function = Function::located(recording, address, location);
    let name = frames.last().and_then(|it| it.function()).filter(|_| function.symbol().is_none());
    names.push(name.map_or_else(|| of_function(function).into(), Into::into));
    names
}

//! The functions and source lines that one instruction stands for.

use hwtrace::Location;
use hwtrace::symbols::Frame;

pub(super) struct SourceLine<'r> {
    pub(super) function: String,
    /// The symbol's name, which an inlined call lacks.
    #[cfg_attr(not(feature = "pprof"), expect(dead_code))]
    pub(super) raw_name: Option<&'r str>,
    pub(super) source: Option<Frame>,
}

/// Innermost first. The last is the function that was called, which goes by its symbol as in reports.
/// There are none for code that has no name.
pub(super) fn source_lines(location: Location<'_>, with_inlined: bool) -> Vec<SourceLine<'_>> {
    let (mut inlined, symbol) = (location.frames(), location.symbol());
    let source = inlined.pop();
    let name = symbol.map(|it| it.name()).or(source.as_ref().and_then(Frame::function));
    let Some(function) = name.map(str::to_owned) else { return Vec::new() };
    let called = SourceLine { function, raw_name: symbol.map(|it| it.raw_name()), source };
    if !with_inlined {
        return vec![called];
    }
    let inlined = inlined.into_iter().map(|frame| SourceLine {
        function: frame.function().unwrap_or("[unknown]").to_owned(),
        raw_name: None,
        source: Some(frame),
    });
    inlined.chain([called]).collect()
}

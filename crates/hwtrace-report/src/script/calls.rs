//! One frame of a stack, as the calls that it stands for.

use hwtrace::symbols::Frame;
use hwtrace::{Location, StackFrame};

use super::Style;

/// One line of a stack.
pub(super) struct Call<'a> {
    pub(super) ip: u64,
    pub(super) symbol: Option<&'a str>,
    /// From the start of the function in the binary, so an inlined call has none.
    pub(super) offset: Option<u64>,
    pub(super) dso: Option<&'a str>,
    /// From the start of the binary, where there is no symbol.
    pub(super) dso_offset: Option<u64>,
    pub(super) file: Option<&'a str>,
    pub(super) line: Option<u32>,
    pub(super) is_inlined: bool,
}

impl Style<'_> {
    /// Visits a frame's inlined calls, innermost first, and then the function that holds them.
    pub(super) fn each_call(&self, frame: StackFrame, mut visit: impl FnMut(Call<'_>)) {
        let (ip, location) = (frame.ip().value(), self.recording.locate(frame.lookup_address()));
        let frames = location
            .filter(|_| self.lines || self.inlined)
            .as_ref()
            .map(Location::frames)
            .unwrap_or_default();
        let dso = location.map(|location| location.file().name());
        let past_lookup = u64::from(frame.is_return_address());
        let in_dso =
            self.dso_offset(Some(frame.lookup_address())).map(|it| it.wrapping_add(past_lookup));
        let mut call = |symbol: Option<&str>, offset, source: Option<&Frame>, is_inlined| {
            let source = source.filter(|_| self.lines);
            let (file, line) = (source.and_then(Frame::file), source.and_then(Frame::line));
            let dso_offset = in_dso.filter(|_| symbol.is_none());
            visit(Call { ip, symbol, offset, dso, dso_offset, file, line, is_inlined });
        };
        for inlined in frames.iter().filter(|frame| self.inlined && frame.is_inlined()) {
            call(inlined.function(), None, Some(inlined), true);
        }
        let symbol = location.and_then(|location| Some(location.symbol()?.name()));
        let offset = location.and_then(|location| Some(location.offset()? + past_lookup));
        call(symbol.or(frames.last().and_then(Frame::function)), offset, frames.last(), false);
    }
}

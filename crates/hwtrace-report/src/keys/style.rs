//! What an address is shown as: its source line, and in a stack the calls that it stands for.

use hwtrace::symbols::Frame;
use hwtrace::{Address, Location, Recording, StackFrame};

/// One line of a stack.
pub(crate) struct Call<'a> {
    pub(crate) ip: u64,
    pub(crate) symbol: Option<&'a str>,
    /// From the start of the function in the binary, so an inlined call has none.
    pub(crate) offset: Option<u64>,
    pub(crate) dso: Option<&'a str>,
    /// From the start of the binary, where there is no symbol.
    pub(crate) dso_offset: Option<u64>,
    pub(crate) file: Option<&'a str>,
    pub(crate) line: Option<u32>,
    pub(crate) is_inlined: bool,
}

/// A recording, and how much of its DWARF to show.
#[derive(Clone, Copy)]
pub(crate) struct Style<'r> {
    pub(crate) recording: &'r Recording<'r>,
    pub(crate) lines: bool,
    pub(crate) inlined: bool,
}

impl Style<'_> {
    /// An instruction's offset in its binary, if it has no symbol to go by.
    pub(crate) fn dso_offset(&self, ip: Option<Address>) -> Option<u64> {
        self.recording.dso_offset(ip).filter(|_| self.recording.symbol(ip).is_none())
    }

    /// The source file and line of an instruction, if they were asked for.
    pub(crate) fn source_line(&self, location: Option<Location<'_>>) -> Option<Frame> {
        if self.lines { location?.source() } else { None }
    }

    /// Visits a frame's inlined calls, innermost first, and then the function that holds them.
    pub(crate) fn each_call(&self, frame: StackFrame, mut visit: impl FnMut(Call<'_>)) {
        let (ip, location) = (frame.ip().value(), self.recording.locate(frame.lookup_address()));
        let frames = match location {
            Some(location) if self.lines || self.inlined => location.frames(),
            _ => Vec::new(),
        };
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

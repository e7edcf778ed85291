//! The names of functions in call stacks, each looked up once and then known by a number.

use std::ops::Range;
use std::sync::Arc;

use hwtrace::{Address, Location, Recording, StackFrame};
use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::views::file_name;

pub(super) const UNKNOWN: &str = "[unknown]";
/// How many addresses are remembered at once.
const MAX_ADDRESSES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Label(pub(super) u32);

/// A function's binary and link address, which tell it from another of its name.
pub(super) type Start<'r> = (&'r str, u64);

pub(super) struct Labels<'r> {
    recording: &'r Recording<'r>,
    with_inlined: bool,
    texts: Vec<(Arc<str>, Option<Start<'r>>)>,
    by_text: FxHashMap<Arc<str>, Label>,
    by_start: FxHashMap<(&'r str, Start<'r>), Label>,
    functions: Cache<Option<Address>, Label>,
    /// Where in `calls` each frame's labels lie.
    frames: FxHashMap<StackFrame, Range<usize>>,
    calls: Vec<Label>,
}

impl<'r> Labels<'r> {
    pub(super) fn new(recording: &'r Recording<'r>, with_inlined: bool) -> Self {
        let (texts, by_text, by_start, frames, calls) = Default::default();
        Self {
            recording,
            with_inlined,
            texts,
            by_text,
            by_start,
            functions: Cache::new(),
            frames,
            calls,
        }
    }

    pub(super) fn text(&self, label: Label) -> &Arc<str> {
        &self.texts[label.0 as usize].0
    }

    pub(super) fn start(&self, label: Label) -> Option<Start<'r>> {
        self.texts[label.0 as usize].1
    }

    pub(super) fn named(&mut self, text: &str) -> Label {
        self.by_text.get(text).copied().unwrap_or_else(|| {
            let (text, label) = (Arc::<str>::from(text), Label(self.texts.len() as u32));
            self.texts.push((text.clone(), None));
            self.by_text.insert(text, label);
            label
        })
    }

    /// The function at an address.
    #[inline]
    pub(super) fn function(&mut self, address: Option<Address>) -> Label {
        self.functions.get(address).unwrap_or_else(|| self.find_function(address))
    }

    #[inline(never)]
    fn find_function(&mut self, address: Option<Address>) -> Label {
        if self.functions.len() >= MAX_ADDRESSES {
            self.functions.clear();
        }
        let label = self.located(self.recording.locate(address));
        self.functions.insert(address, label);
        label
    }

    /// How far into its function an address lies. It is not remembered.
    pub(super) fn offset(&self, address: Option<Address>) -> Option<u64> {
        self.recording.locate(address)?.offset()
    }

    /// The calls that one frame stands for, innermost first.
    pub(super) fn frame(&mut self, frame: StackFrame) -> &[Label] {
        if let Some(known) = self.frames.get(&frame) {
            return &self.calls[known.clone()];
        }
        if self.frames.len() >= MAX_ADDRESSES {
            (self.frames, self.calls) = Default::default();
        }
        let (start, location) = (self.calls.len(), self.recording.locate(frame.lookup_address()));
        let frames =
            location.filter(|_| self.with_inlined).map(|it| it.frames()).unwrap_or_default();
        for inlined in frames.iter().filter(|frame| frame.is_inlined()) {
            let label = self.named(inlined.function().unwrap_or(UNKNOWN));
            self.calls.push(label);
        }
        let label =
            match (location.and_then(|it| it.symbol()), frames.last().and_then(|it| it.function()))
            {
                (None, Some(name)) => self.named(name),
                _ => self.located(location),
            };
        self.calls.push(label);
        self.frames.insert(frame, start..self.calls.len());
        &self.calls[start..]
    }

    /// Code with no symbol goes by its binary's name, in brackets.
    fn located(&mut self, location: Option<Location<'r>>) -> Label {
        let Some(location) = location else { return self.named(UNKNOWN) };
        match (location.symbol(), file_name(location.file().name())) {
            // Generated code moves, and only its name stays.
            (Some(symbol), _) if location.file().kind().is_generated() => self.named(symbol.name()),
            (Some(symbol), file) => {
                let (name, start) = (symbol.name(), (file, symbol.address().0));
                *self.by_start.entry((name, start)).or_insert_with(|| {
                    self.texts.push((name.into(), Some(start)));
                    Label(self.texts.len() as u32 - 1)
                })
            }
            (None, file) if file.starts_with('[') => self.named(file),
            (None, file) => self.named(&format!("[{file}]")),
        }
    }
}

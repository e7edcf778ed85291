//! Source lines and inlined calls.

use std::{
    collections::HashMap,
    sync::{PoisonError, RwLock},
};

use crate::LinkAddress;

/// addr2line recurses for each level of inlining, so deeper nests could overflow the stack.
pub(crate) const MAX_INLINING_DEPTH: usize = 400;
/// How many addresses of one binary have their frames kept.
const KEPT_ADDRESSES: usize = 1 << 16;

/// A function that an address lies in, and the place in that function's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
    inlined: bool,
}

impl Frame {
    /// A frame of which only the place is known. 0 stands for no line or no column.
    pub(crate) fn at_line(file: &str, line: u32, column: u32) -> Self {
        let [line, column] = [line, column].map(|number| Some(number).filter(|&it| it != 0));
        let file = (!file.is_empty()).then(|| file.into());
        Self { function: None, file, line, column, inlined: false }
    }

    pub(crate) fn in_function(self, function: Option<String>, inlined: bool) -> Self {
        Self { function, inlined, ..self }
    }

    pub(crate) fn set_outermost(&mut self) {
        self.inlined = false;
    }

    pub(crate) fn name_if_unnamed(&mut self, name: impl FnOnce() -> Option<String>) {
        self.function = self.function.take().or_else(name);
    }

    /// The function's demangled name, from DWARF or else from the symbol table.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The source file's path on the machine that compiled it.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line, from 1. In every frame but the innermost, it is that of the inlined call.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// The column, from 1.
    pub fn column(&self) -> Option<u32> {
        self.column
    }

    /// Whether the function was inlined into that of the next frame.
    pub fn is_inlined(&self) -> bool {
        self.inlined
    }
}

/// Answers that threads can read side by side, which they cannot do with the DWARF.
#[derive(Default)]
pub(crate) struct KeptFrames(RwLock<HashMap<LinkAddress, Vec<Frame>>>);

impl KeptFrames {
    pub(crate) fn get_or(
        &self,
        address: LinkAddress,
        find: impl FnOnce() -> Vec<Frame>,
    ) -> Vec<Frame> {
        if let Some(frames) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&address) {
            return frames.clone();
        }
        let frames = find();
        let mut kept = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == KEPT_ADDRESSES {
            kept.clear();
        }
        kept.insert(address, frames.clone());
        frames
    }
}

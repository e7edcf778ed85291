use std::sync::Arc;

use crate::Function;

/// What a node of a [`CallTree`](super::CallTree) stands for: a function, or a call inlined into one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label<'r> {
    pub(super) function: Function<'r>,
    /// The name that DWARF gives an inlined call, or code that has no symbol.
    pub(super) name: Option<Arc<str>>,
    pub(super) is_inlined: bool,
    pub(super) is_selected: bool,
}

impl<'r> Label<'r> {
    /// The function that holds the code. All of a binary's code that has no symbol is one.
    pub fn function(&self) -> Function<'r> {
        self.function
    }

    /// The name of the inlined call, or else of the function.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or(self.function.symbol().filter(|_| !self.is_inlined))
    }

    /// Whether it is an inlined call.
    pub fn is_inlined(&self) -> bool {
        self.is_inlined
    }

    /// Whether its function passes the query's filter on binaries and symbols.
    pub fn is_selected(&self) -> bool {
        self.is_selected
    }
}

//! What is parsed from a binary's DWARF and unwind tables, each part when it is first needed.

use std::sync::OnceLock;

use hwtrace_unwind::Module;

use crate::{
    Frame, LinkAddress, Types,
    dwarf::{Dwarf, Sources},
    elf::{ElfSet, Need},
};

#[derive(Default)]
pub(crate) struct DebugInfo {
    lines: OnceLock<Option<Dwarf>>,
    types: OnceLock<Option<Box<Sources>>>,
    unwind_module: OnceLock<Option<Box<Module<'static>>>>,
}

impl DebugInfo {
    pub(crate) fn frames(&self, files: &ElfSet, address: LinkAddress) -> Vec<Frame> {
        let dwarf = self.lines.get_or_init(|| files.dwarf(Need::Lines).and_then(Dwarf::new));
        dwarf.as_ref().map_or_else(Vec::new, |dwarf| dwarf.frames(address))
    }

    pub(crate) fn types(&self, files: &ElfSet) -> Option<Types<'_>> {
        self.types.get_or_init(|| files.dwarf(Need::Types).map(Box::new)).as_deref().map(Types::new)
    }

    pub(crate) fn unwind_module(&self, files: &ElfSet) -> Option<&Module<'static>> {
        self.unwind_module.get_or_init(|| files.unwind_module().map(Box::new)).as_deref()
    }

    /// How far the function at an address can reach, by the unwind tables.
    pub(crate) fn function_limit(&self, files: &ElfSet, address: u64) -> Option<u64> {
        self.unwind_module(files)?.function_limit(address)
    }
}

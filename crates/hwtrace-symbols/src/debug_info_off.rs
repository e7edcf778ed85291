//! Takes the place of `debug_info.rs` without the feature `dwarf`.

use std::sync::Once;

use crate::{Frame, LinkAddress, elf::ElfSet, error::Cause};

pub(crate) struct DebugInfo {
    warned: Once,
}

impl Default for DebugInfo {
    fn default() -> Self {
        Self { warned: Once::new() }
    }
}

impl DebugInfo {
    pub(crate) fn frames(&self, files: &ElfSet, _: LinkAddress) -> Vec<Frame> {
        if files.file_with_dwarf().is_some() {
            self.warned
                .call_once(|| files.warnings.add(Cause::FeatureOff("source lines", "dwarf")));
        }
        Vec::new()
    }

    pub(crate) fn function_limit(&self, _: &ElfSet, _: u64) -> Option<u64> {
        None
    }
}

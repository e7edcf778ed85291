//! A binary with the files that were split from it, and what they tell together.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use hwtrace_file::Change;

use super::{Elf, go::GoTable, mini_debug_info, plt, symbols};
#[cfg(feature = "dwarf")]
use super::{
    debug_sections::{self, Need},
    split_dwarf::{SplitDwarf, SplitFiles},
};
use crate::{
    Frame, LinkAddress,
    table::{Entry, Form, Overlap, Table},
    warnings::Warnings,
};
#[cfg(feature = "dwarf")]
use crate::{bytes::Bytes, dwarf::Sources, error::Cause};

#[derive(Clone)]
pub(crate) struct ElfSet {
    pub(crate) main: Elf,
    pub(crate) debug: Option<Box<Elf>>,
    pub(crate) supplement: Option<Box<Elf>>,
    pub(crate) warnings: Warnings,
    #[cfg(feature = "dwarf")]
    split: Option<Arc<SplitDwarf>>,
    mini: OnceLock<Option<Box<Elf>>>,
    go: OnceLock<Option<Arc<GoTable>>>,
}

impl ElfSet {
    pub(crate) fn new(main: Elf) -> Self {
        let (debug, supplement, warnings, mini, go) = Default::default();
        Self {
            main,
            debug,
            supplement,
            warnings,
            #[cfg(feature = "dwarf")]
            split: None,
            mini,
            go,
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Elf> + Clone {
        [&self.main].into_iter().chain(self.debug.as_deref())
    }

    /// It is unpacked only if no file has a full symbol table.
    pub(super) fn mini_debug_info(&self) -> Option<&Elf> {
        if self.files().any(|file| file.has_symtab) {
            return None;
        }
        let load = || mini_debug_info::load(&self.main).map_err(|it| self.warnings.add(it)).ok()?;
        self.mini.get_or_init(|| load().map(Box::new)).as_deref()
    }

    pub(super) fn go_table(&self) -> Option<&Arc<GoTable>> {
        let load = || GoTable::load(&self.main).map_err(|it| self.warnings.add(it)).ok()?;
        self.go.get_or_init(|| load().map(Arc::new)).as_ref()
    }

    pub(crate) fn go_frames(&self, address: LinkAddress) -> Option<Vec<Frame>> {
        self.go_table()?.frames(address)
    }

    /// `function_limit` says how far a function of size 0 at an address can reach, if that is known.
    pub(crate) fn table(&self, function_limit: impl Fn(u64) -> Option<u64>) -> Table {
        let sources = self.files().chain(self.mini_debug_info());
        let files = (0..).zip(sources.clone()).filter_map(|(text, it)| Some((text, it.file()?)));
        let files: Vec<_> = files.collect();
        let (mut entries, mut ifuncs) = Default::default();
        for (text, file) in &files {
            with_class!(file, elf => symbols::read(elf, *text, &mut entries, &mut ifuncs));
        }
        ifuncs.sort_by_key(|it| (it.address, it.binding));
        for (text, file) in &files {
            with_class!(file, elf => plt::read(elf, *text, &ifuncs, &mut entries));
        }
        if !self.files().any(|file| file.has_symtab)
            && let Some(go) = self.go_table()
        {
            go.read_symbols(&self.main, &mut entries);
        }
        let has_symtab = sources.clone().any(|file| file.has_symtab);
        limit_sizeless(&mut entries, has_symtab, function_limit);
        let texts = sources.map(|file| file.bytes.clone()).collect();
        entries.shrink_to_fit();
        Table::new(texts, entries, Overlap::Innermost)
    }

    pub(crate) fn code(&self, address: LinkAddress) -> Option<&[u8]> {
        self.files().find_map(|file| file.loaded_bytes(address.0))
    }

    pub(crate) fn file_with_dwarf(&self) -> Option<&Elf> {
        self.files().find(|file| file.has_dwarf)
    }

    pub(crate) fn changed_file(&self) -> Option<(&Path, Change)> {
        let mut files = self.files().chain(self.supplement.as_deref());
        let changed = files.find_map(|file| file.bytes.changed_file());
        #[cfg(feature = "dwarf")]
        let changed = changed.or_else(|| self.split.as_ref()?.changed_file());
        changed
    }
}

#[cfg(feature = "dwarf")]
impl ElfSet {
    pub(crate) fn set_split_files(&mut self, files: impl SplitFiles + 'static) {
        self.split = Some(Arc::new(SplitDwarf::new(Box::new(files), self.warnings.clone())));
    }

    pub(crate) fn dwarf(&self, need: Need) -> Option<Sources> {
        let file = self.file_with_dwarf()?;
        let supplement = self.supplement.as_deref().and_then(|it| debug_sections::load(it, need));
        if supplement.is_none()
            && let Some((name, _)) = file.supplement_link()
        {
            self.warnings.add(Cause::NoSupplement(String::from_utf8_lossy(name).into()));
        }
        let split = self.split.clone().map(|it| it as _);
        Some(Sources { sections: debug_sections::load(file, need)?, supplement, split })
    }

    /// Every `.dwo` file, with the id of its unit, and any `.dwp` file. It reads all the DWARF.
    pub(crate) fn split_files(&self) -> Vec<(Option<u64>, Bytes)> {
        let sections = self.file_with_dwarf().and_then(|it| debug_sections::load(it, Need::Lines));
        let both = self.split.as_ref().zip(sections);
        both.map_or_else(Vec::new, |(split, sections)| split.files(&sections.borrow()))
    }

    /// dwz's shared file, with the id by which it is sought.
    pub(crate) fn supplement_with_id(&self) -> Option<(&[u8], &Elf)> {
        Some((self.file_with_dwarf()?.supplement_link()?.1, self.supplement.as_deref()?))
    }
}

/// The next symbol is no bound for a function of size 0, as those between may have been stripped.
fn limit_sizeless(
    entries: &mut [Entry],
    has_symtab: bool,
    function_limit: impl Fn(u64) -> Option<u64>,
) {
    let is_described = |it: &Entry| {
        it.size > 0
            && it.name.form != Form::Stub
            && function_limit(it.address) == Some(it.address.saturating_add(it.size))
    };
    let is_open = |it: &Entry| it.size == 0 && it.limit > it.address;
    // The unwind tables are loaded only if they are needed.
    if !entries.iter().any(is_open) {
        return;
    }
    // With neither symbols nor tables for its neighbours, only its first byte is known to be its own.
    let are_neighbours_known = has_symtab || entries.iter().any(is_described);
    for entry in entries.iter_mut().filter(|it| is_open(it)) {
        let otherwise = if are_neighbours_known { entry.limit } else { entry.address + 1 };
        entry.limit = function_limit(entry.address).unwrap_or(otherwise).min(entry.limit);
    }
}

//! Sections, and where they lie in memory.

use std::ops::Range;

use object::{File, Object, ObjectKind, ObjectSection, Section, SectionFlags, SectionIndex, elf};

use crate::placement::Segment;

/// Where a module's sections go if their place is not known: beyond the mapping of any module.
const UNPLACED: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) addresses: Range<u64>,
    /// What to add to the values of the section's symbols.
    pub(super) bias: u64,
    pub(super) is_code: bool,
}

/// The place of each loaded section.
pub(super) struct Places(Vec<Option<Place>>);

impl Places {
    pub(super) fn new<'data>(file: &impl Object<'data>) -> Self {
        let mut module = (file.kind() == ObjectKind::Relocatable).then(ModuleLayout::new);
        let places = file.sections().map(|section| {
            let SectionFlags::Elf { sh_flags, .. } = section.flags() else { return None };
            if !sh_flags.contains(elf::SHF_ALLOC) {
                return None;
            }
            let is_code = sh_flags.contains(elf::SHF_EXECINSTR);
            let (start, bias) = match &mut module {
                Some(module) => module.place(&section, is_code).map(|start| (start, start))?,
                None => (section.address(), 0),
            };
            Some(Place { addresses: start..start.saturating_add(section.size()), bias, is_code })
        });
        // Section 0 is null, and the iterator leaves it out.
        Self([None].into_iter().chain(places).collect())
    }

    pub(super) fn get(&self, index: SectionIndex) -> Option<&Place> {
        self.0.get(index.0)?.as_ref()
    }
}

/// Each section of a module's code, as if it were a segment. Other files give none.
pub(super) fn module_code<'data>(file: &impl Object<'data>) -> Vec<Segment> {
    if file.kind() != ObjectKind::Relocatable {
        return Vec::new();
    }
    let places = Places::new(file);
    let segments = file.sections().filter_map(|section| {
        let address = places.get(section.index()).filter(|place| place.is_code)?.addresses.start;
        let (offset, size) = section.file_range()?;
        Some(Segment {
            offset,
            address,
            file_size: size,
            memory_size: size,
            align: 1,
            executable: true,
        })
    });
    segments.collect()
}

/// The kernel loads a module's code in section order, leaving out what only its start-up needs.
struct ModuleLayout {
    /// Known from `.text`, which is at 0, until a section whose size the kernel decides.
    next_code: Option<u64>,
    next_unplaced: u64,
}

impl ModuleLayout {
    fn new() -> Self {
        Self { next_code: None, next_unplaced: UNPLACED }
    }

    fn place<'data>(&mut self, section: &impl ObjectSection<'data>, is_code: bool) -> Option<u64> {
        let name = section.name_bytes().ok()?;
        match name {
            b".text" => self.next_code = Some(0),
            b".plt" | b".text.ftrace_trampoline" => self.next_code = None,
            _ => {}
        }
        let next = match &mut self.next_code {
            Some(next) if is_code && !name.starts_with(b".init") => next,
            _ => &mut self.next_unplaced,
        };
        let start = next.checked_next_multiple_of(section.align().max(1))?;
        *next = start.checked_add(section.size())?;
        Some(start)
    }
}

/// A section with contents, under its usual name or the old one for compressed sections.
pub(super) fn find<'data, 'file>(
    file: &'file File<'data>,
    name: &str,
) -> Option<Section<'data, 'file>> {
    file.section_by_name(name).filter(|section| section.file_range().is_some())
}

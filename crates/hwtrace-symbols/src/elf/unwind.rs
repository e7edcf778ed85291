//! Gathers what unwinding needs from a binary and its debug file.

use std::ops::Range;

use hwtrace_unwind::{ByteOrder, Module, ModuleBuilder};
use object::{
    Object, ObjectSection, elf,
    read::elf::{ElfFile, FileHeader, ProgramHeader},
};

use super::{Elf, ElfSet, debug_sections, sections};
use crate::bytes::SectionBytes;

impl ElfSet {
    pub(crate) fn unwind_module(&self) -> Option<Module<'static>> {
        let main = self.main.file().filter(|_| !self.main.is_relocatable)?;
        let order = if main.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
        let mut module = Module::builder(self.main.arch?, order);
        // A library's entry point is 0, or just the start of its code.
        if with_class!(&main, elf => is_started_by_the_kernel(elf)) == Some(true) {
            module = module.entry(main.entry());
        }
        if let Some(elf) = self.files().find(|elf| elf.has_code) {
            module = elf.add_loaded_parts(module)?;
        }
        if let Some(go) = self.go_table().cloned() {
            module = module.go_frames(move |pc| go.frame(pc));
        }
        let debug_frames = self.files().chain(self.mini_debug_info()).filter_map(|elf| {
            let file = elf.file()?;
            debug_sections::contents(elf, &file, &sections::find(&file, ".debug_frame")?)
        });
        Some(debug_frames.fold(module, ModuleBuilder::debug_frame).build())
    }
}

impl Elf {
    fn add_loaded_parts(
        &self,
        mut module: ModuleBuilder<'static>,
    ) -> Option<ModuleBuilder<'static>> {
        let file = self.file()?;
        for segment in self.segments.iter() {
            module = module.segment(segment.address, self.part(segment.offset, segment.file_size));
        }
        // A file may have lost its section headers, and a static one may have no segment for these.
        let table = |name, kind: Option<elf::ProgramType>| {
            let section = sections::find(&file, name);
            let place = section.and_then(|it| Some((it.address(), it.file_range()?)));
            let (address, (offset, size)) =
                place.or_else(|| with_class!(&file, elf => segment_of_kind(elf, kind?))?)?;
            Some((address, self.part(offset, size)))
        };
        if let Some((address, bytes)) = table(".eh_frame", None) {
            module = module.eh_frame(address, bytes);
        }
        if let Some((address, bytes)) = table(".eh_frame_hdr", Some(elf::PT_GNU_EH_FRAME)) {
            module = module.eh_frame_hdr(address, bytes);
        }
        if let Some((address, bytes)) = table(".ARM.exidx", Some(elf::PT_ARM_EXIDX)) {
            module = module.arm_exidx(address, bytes);
        }
        Some(module)
    }

    /// As much of a range as the file has.
    fn part(&self, offset: u64, size: u64) -> SectionBytes {
        let within = |offset: u64| offset.min(self.bytes.len() as u64) as usize;
        let range = Range { start: within(offset), end: within(offset.saturating_add(size)) };
        SectionBytes::Shared(self.bytes.clone(), range)
    }
}

/// The address, offset and size of a segment.
fn segment_of_kind<H: FileHeader>(
    file: &ElfFile<'_, H>,
    kind: elf::ProgramType,
) -> Option<(u64, (u64, u64))> {
    let endian = file.endian();
    let header = file.elf_program_headers().iter().find(|it| it.p_type(endian) == kind)?;
    Some((header.p_vaddr(endian).into(), header.file_range(endian)))
}

/// Whether it names a dynamic linker, or needs no library, like that linker or a static program.
fn is_started_by_the_kernel<H: FileHeader>(file: &ElfFile<'_, H>) -> bool {
    let needs_no_library = || file.import_libraries().is_ok_and(|mut all| all.next().is_none());
    file.entry() != 0 && (segment_of_kind(file, elf::PT_INTERP).is_some() || needs_no_library())
}

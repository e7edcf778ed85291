use alloc::{sync::Arc, vec::Vec};
use core::{fmt, ops::Range};

use hwtrace_regs::{Arch, Endian};

use crate::{
    GoFrame,
    memory::Section,
    tables::{ExidxIndex, FrameTable, Header},
};

type GoFrames<'data> = Arc<dyn Fn(u64) -> Option<GoFrame> + Send + Sync + 'data>;

/// What unwinding needs of one program or library. Any number of threads and processes may share it.
#[derive(Clone)]
pub struct Module<'data> {
    pub(crate) arch: Arch,
    pub(crate) order: Endian,
    pub(crate) entry: Option<u64>,
    /// In the order in which to try them.
    pub(crate) frame_tables: Vec<FrameTable<'data>>,
    pub(crate) arm_exidx: Option<ExidxIndex<'data>>,
    pub(crate) go_frames: Option<GoFrames<'data>>,
    /// In order of address, once built.
    segments: Vec<Section<'data>>,
}

impl<'data> Module<'data> {
    /// Starts a module that has nothing.
    pub fn builder(arch: Arch, order: Endian) -> ModuleBuilder<'data> {
        let (frame_tables, go_frames, segments) = Default::default();
        let module =
            Self { arch, order, entry: None, frame_tables, arm_exidx: None, go_frames, segments };
        ModuleBuilder { module, eh_frame: None, eh_frame_hdr: None, debug_frames: Vec::new() }
    }

    /// The architecture of its code.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// How far a function that starts at this link address can reach, as far as the tables tell:
    /// to the end of its own entry, or else to the start of the next.
    pub fn function_limit(&self, address: u64) -> Option<u64> {
        if let Some(function) = self.function_at(address) {
            return Some(function.end);
        }
        let starts = self.frame_tables.iter().filter_map(|table| table.next_start(address));
        starts.chain(self.arm_exidx.as_ref().and_then(|index| index.next_start(address))).min()
    }

    /// The DWARF number of a register and an offset, whose sum is the canonical frame address
    /// before the instruction at this link address, if call frame information says so.
    pub fn cfa(&self, address: u64) -> Option<(u16, i64)> {
        self.frame_tables.iter().find_map(|table| table.cfa(address, self.arch))
    }

    /// The bounds of the function at a link address, if call frame information has them.
    pub(crate) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.frame_tables.iter().find_map(|table| table.function_at(address, self.arch))
    }

    /// The loaded bytes from a link address to the end of their segment.
    pub(crate) fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let after = self.segments.partition_point(|segment| segment.address <= address);
        self.segments[..after].last()?.bytes_at(address)
    }
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("arch", &self.arch).finish_non_exhaustive()
    }
}

/// Gathers the parts of a [`Module`]. Each is optional, and all addresses are link addresses.
///
/// Bytes may be borrowed or owned, and are not copied. Damage in them shows only when a stack needs
/// the damaged part.
#[derive(Clone)]
#[must_use]
pub struct ModuleBuilder<'data> {
    module: Module<'data>,
    eh_frame: Option<Section<'data>>,
    eh_frame_hdr: Option<Section<'data>>,
    debug_frames: Vec<Section<'data>>,
}

impl<'data> ModuleBuilder<'data> {
    /// Adds a loaded segment, for its code and for what tables point to, such as `.ARM.extab`.
    pub fn segment(mut self, address: u64, bytes: impl AsRef<[u8]> + Send + Sync + 'data) -> Self {
        self.module.segments.push(Section::new(address, bytes));
        self
    }

    /// Sets `.eh_frame`.
    pub fn eh_frame(self, address: u64, bytes: impl AsRef<[u8]> + Send + Sync + 'data) -> Self {
        Self { eh_frame: Some(Section::new(address, bytes)), ..self }
    }

    /// Sets `.eh_frame_hdr`, which saves indexing `.eh_frame`, and can find it in a segment.
    pub fn eh_frame_hdr(self, address: u64, bytes: impl AsRef<[u8]> + Send + Sync + 'data) -> Self {
        Self { eh_frame_hdr: Some(Section::new(address, bytes)), ..self }
    }

    /// Adds a `.debug_frame` that is not compressed.
    pub fn debug_frame(mut self, bytes: impl AsRef<[u8]> + Send + Sync + 'data) -> Self {
        self.debug_frames.push(Section::new(0, bytes));
        self
    }

    /// Sets `.ARM.exidx`.
    pub fn arm_exidx(
        mut self,
        address: u64,
        bytes: impl AsRef<[u8]> + Send + Sync + 'data,
    ) -> Self {
        self.module.arm_exidx =
            Some(ExidxIndex::new(Section::new(address, bytes), self.module.order));
        self
    }

    /// Sets how to look up an address in Go's `.gopclntab`. An answer goes before all other tables.
    pub fn go_frames(
        mut self,
        look_up: impl Fn(u64) -> Option<GoFrame> + Send + Sync + 'data,
    ) -> Self {
        self.module.go_frames = Some(Arc::new(look_up));
        self
    }

    /// Sets where a process starts, so that a stack is known to be whole if no table says so.
    pub fn entry(mut self, address: u64) -> Self {
        self.module.entry = Some(address);
        self
    }

    /// Indexes the tables that have no index of their own.
    pub fn build(self) -> Module<'data> {
        let Self { mut module, eh_frame, eh_frame_hdr, debug_frames } = self;
        module.segments.retain(|segment| !segment.bytes().is_empty());
        module.segments.sort_by_key(|segment| segment.address);
        let (arch, order) = (module.arch, module.order);
        let header = eh_frame_hdr.and_then(|section| Header::parse(section, arch, order));
        let eh_frame = eh_frame.or_else(|| {
            let address = header.as_ref()?.eh_frame_address;
            module.segments.iter().find_map(|segment| segment.tail(address))
        });
        let eh_frame = eh_frame.map(|section| FrameTable::eh_frame(section, header, arch, order));
        let debug_frames =
            debug_frames.into_iter().map(|it| FrameTable::debug_frame(it, arch, order));
        module.frame_tables = eh_frame.into_iter().chain(debug_frames).collect();
        module
    }
}

impl fmt::Debug for ModuleBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModuleBuilder").field("arch", &self.module.arch).finish_non_exhaustive()
    }
}

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use hwtrace_file::Change;
use hwtrace_regs::Arch;

use crate::{
    BuildId, Error, Evidence, FileOffset, Frame, KernelIdentity, LinkAddress, Mapping, Symbol,
    address::PAGE_SIZE,
    bytes::Bytes,
    debug_info::DebugInfo,
    elf::{Elf, ElfSet},
    error::Cause,
    frames::KeptFrames,
    jitdump::JitDump,
    kallsyms::{Blocks, Kallsyms, Owner},
    kcore::Kcore,
    perf_map,
    placement::Placement,
    table::{Entry, Name, Overlap, Table},
};

pub(crate) enum Source {
    Elf(Box<ElfSet>),
    Kallsyms(Arc<Kallsyms>, Blocks),
    PerfMap(Bytes),
    JitDump(Box<JitDump>),
    /// The libraries in an APK, in order of their ranges in it.
    Archive(Vec<(Range<u64>, Result<Binary, Error>)>),
    List(Bytes, Vec<Entry>),
    /// Some of a file's bytes, and the address of the first.
    Memory(Bytes, Range<usize>, u64),
}

/// The symbols and lines of one program, library, kernel, module or JIT map.
///
/// It opens no files. Its tables are built on first use, and any number of threads may share it.
///
/// ```
/// use hwtrace_symbols::{Binary, LinkAddress};
///
/// let binary = Binary::from_perf_map("7f001000 40 LazyCompile:*parse app.js:3\n");
/// let symbol = binary.symbol(LinkAddress(0x7f00_1010)).unwrap();
/// assert_eq!(symbol.name(), "LazyCompile:*parse app.js:3");
/// ```
#[must_use]
pub struct Binary {
    source: Source,
    placement: Placement,
    build_id: Option<BuildId>,
    path: Option<PathBuf>,
    evidence: Option<Evidence>,
    kcore: Option<Box<Kcore>>,
    table: OnceLock<Table>,
    debug_info: DebugInfo,
    kept_frames: Option<Box<KeptFrames>>,
}

/// Making a binary.
impl Binary {
    /// An ELF program, library or module. For a vmlinux, go on to [`for_kernel`](Self::for_kernel).
    ///
    /// # Errors
    ///
    /// If it is no ELF file, or its headers are damaged.
    pub fn from_elf(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        Ok(Self::from_elf_set(ElfSet::new(Elf::parse(Bytes::new(bytes))?)))
    }

    /// The text of `/proc/kallsyms` or `System.map`, with its modules and BPF programs.
    ///
    /// # Errors
    ///
    /// If it lists no symbols, or the kernel has hidden their addresses.
    pub fn from_kallsyms(text: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        Ok(Self::from_parsed_kallsyms(Arc::new(Kallsyms::parse(Bytes::new(text))?)))
    }

    /// The text of a `/tmp/perf-PID.map`. Later lines win, and malformed ones are skipped.
    pub fn from_perf_map(text: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::new(Source::PerfMap(Bytes::new(text)), Placement::Bias(0))
    }

    /// A `jit-PID.dump`. Its [loads](Self::jitdump) lead from run-time addresses to link addresses.
    ///
    /// # Errors
    ///
    /// If it has no jitdump's header. Any other [damage](JitDump::damage) costs only its records.
    pub fn from_jitdump(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        Ok(Self::from_jitdump_bytes(Bytes::new(bytes))?)
    }

    pub(crate) fn from_jitdump_bytes(bytes: Bytes) -> Result<Self, Cause> {
        let source = Source::JitDump(Box::new(JitDump::parse(bytes)?));
        Ok(Self::new(source, Placement::FileOffset(FileOffset(0), LinkAddress(0))))
    }

    /// A list of addresses, sizes and names. A symbol of size 0 runs to the next.
    ///
    /// The addresses are taken for run-time ones, unless you go on to
    /// [`Self::with_file_offset`], [`Self::with_mapping_start`], [`Self::with_bias`] or
    /// [`Self::for_kernel`].
    pub fn from_symbols<N: AsRef<[u8]>>(
        symbols: impl IntoIterator<Item = (LinkAddress, u64, N)>,
    ) -> Self {
        let (mut names, mut entries) = (Vec::new(), Vec::new());
        for (address, size, name) in symbols {
            let start = names.len();
            names.extend_from_slice(name.as_ref());
            entries.push(Entry::sized(address.0, size, Name::plain(start..names.len())));
        }
        let limit = entries.iter().map(|entry| entry.address).max().unwrap_or_default();
        entries.iter_mut().for_each(|entry| entry.limit = limit);
        Self::new(Source::List(Bytes::new(names), entries), Placement::Bias(0))
    }

    /// Adds an ELF binary's separate debug file.
    ///
    /// # Errors
    ///
    /// If either is no ELF file, or the debug file lacks the binary's build id.
    pub fn with_debug_file(
        self,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let Source::Elf(mut files) = self.source else {
            return Err(Cause::NotElf("only ELF binaries have debug files".into()).into());
        };
        let debug = Elf::parse(Bytes::new(bytes))?;
        debug.check_build_id(files.main.build_id())?;
        files.debug = Some(Box::new(debug));
        let (table, debug_info) = Default::default();
        Ok(Self { source: Source::Elf(files), table, debug_info, ..self })
    }

    /// Says that the byte at `offset` in the file has this link address, and the rest follow suit.
    pub fn with_file_offset(self, offset: FileOffset, address: LinkAddress) -> Self {
        Self { placement: Placement::FileOffset(offset, address), ..self }
    }

    /// Says that a mapping starts at this link address whatever its offset, as a module's does.
    pub fn with_mapping_start(self, address: LinkAddress) -> Self {
        Self { placement: Placement::MappingStart(address), ..self }
    }

    /// Says that everything ran `bias` bytes above its link address, whatever the mapping.
    pub fn with_bias(self, bias: u64) -> Self {
        Self { placement: Placement::Bias(bias), ..self }
    }

    /// Sets what [`build_id`](Self::build_id) returns.
    pub fn with_build_id(self, build_id: Option<BuildId>) -> Self {
        Self { build_id, ..self }
    }

    /// Sets what [`path`](Self::path) returns.
    pub fn with_path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Treats the binary as this kernel, and moves it to the kernel's anchor if that is known.
    ///
    /// A kallsyms that has to move is from another boot. It then answers for the kernel alone,
    /// because modules and BPF programs move on their own.
    ///
    /// # Errors
    ///
    /// If it is an ELF file with another build id or no symbols, or the anchor is missing from it
    /// or lies where this kernel cannot have had it.
    pub fn for_kernel(mut self, kernel: &KernelIdentity<'_>) -> Result<Self, Error> {
        let slide = self.slide(kernel).map_err(|cause| match &self.path {
            Some(path) => Error::from(cause).in_file(path),
            None => cause.into(),
        })?;
        if let Source::Kallsyms(kallsyms, blocks) = &mut self.source {
            *blocks = kallsyms.blocks((slide != 0).then_some(Owner::KERNEL));
        }
        Ok(self.with_bias(slide))
    }

    /// One module of a binary made from kallsyms, which is not parsed again.
    ///
    /// `name` is as [`Request::module_name`](crate::Request::module_name) gives it.
    pub fn module(&self, name: &[u8]) -> Option<Binary> {
        let Source::Kallsyms(kallsyms, _) = &self.source else { return None };
        let (owner, text) = kallsyms.module(name)?;
        let maybe_same_boot = matches!(self.placement, Placement::Bias(0));
        let placement = Placement::ListedModule { text, maybe_same_boot };
        let source = Source::Kallsyms(kallsyms.clone(), kallsyms.blocks(Some(owner)));
        Some(Self { path: self.path.clone(), ..Self::new(source, placement) })
    }

    pub(crate) fn with_kept_frames(self) -> Self {
        Self { kept_frames: Some(Box::default()), ..self }
    }

    pub(crate) fn from_memory(file: Bytes, range: Range<usize>, address: u64) -> Self {
        Self::new(Source::Memory(file, range, address), Placement::Bias(0))
    }

    pub(crate) fn from_elf_set(files: ElfSet) -> Self {
        let (build_id, placement) = (files.main.build_id(), files.main.placement());
        Self::new(Source::Elf(Box::new(files)), placement).with_build_id(build_id)
    }

    pub(crate) fn from_members(
        members: impl Iterator<Item = (Range<u64>, Result<Self, Error>)>,
    ) -> Self {
        let members = members.map(|(range, member)| {
            let place = |it: Self| Self {
                placement: Placement::InArchive(range.start, it.placement.into()),
                ..it
            };
            (range.clone(), member.map(place))
        });
        Self::new(Source::Archive(members.collect()), Placement::Segments(Vec::new()))
    }

    pub(crate) fn from_parsed_kallsyms(kallsyms: Arc<Kallsyms>) -> Self {
        let blocks = kallsyms.blocks(None);
        Self::new(Source::Kallsyms(kallsyms, blocks), Placement::Bias(0))
    }

    pub(crate) fn with_kcore(self, kcore: Option<Kcore>) -> Self {
        Self { kcore: kcore.map(Box::new), ..self }
    }

    pub(crate) fn with_evidence(self, evidence: Evidence) -> Self {
        Self { evidence: Some(evidence), ..self }
    }

    fn new(source: Source, placement: Placement) -> Self {
        let (table, debug_info) = Default::default();
        Self {
            source,
            placement,
            build_id: None,
            path: None,
            evidence: None,
            kcore: None,
            table,
            debug_info,
            kept_frames: None,
        }
    }

    fn slide(&self, kernel: &KernelIdentity<'_>) -> Result<u64, Cause> {
        if let Source::Elf(files) = &self.source {
            files.main.check_build_id(kernel.known_build_id())?;
            if self.table().is_empty() {
                return Err(Cause::NoKernelSymbols);
            }
        }
        let Some((anchor, address)) = kernel.known_anchor() else { return Ok(0) };
        let (linked, is_listing) = match &self.source {
            Source::Kallsyms(kallsyms, _) => (kallsyms.address_of(anchor), true),
            _ => (self.symbol_named(anchor).map(|symbol| symbol.address()), false),
        };
        let slide = address.wrapping_sub(linked.ok_or_else(|| Cause::NoAnchor(anchor.into()))?.0);
        // A kernel moves by whole pages. With no build id in kallsyms, this is the only check.
        if is_listing && !slide.is_multiple_of(PAGE_SIZE) {
            return Err(Cause::MisplacedAnchor(anchor.into()));
        }
        Ok(slide)
    }
}

/// Asking a binary.
impl Binary {
    /// The library that this mapping of an APK shows. Any other binary gives itself.
    ///
    /// An APK has no addresses of its own, so go on to ask what this returns.
    pub fn mapped_by(&self, mapping: Mapping) -> &Self {
        let Source::Archive(members) = &self.source else { return self };
        let offset = mapping.offset().0;
        match members.get(members.partition_point(|(range, _)| range.end <= offset)) {
            Some((range, Ok(member))) if range.contains(&offset) => member,
            _ => self,
        }
    }

    /// The link address of what was at the run-time `address`, seen through `mapping`.
    ///
    /// The end of `.bss` is anonymous memory that follows the file's last mapping. Pass that last
    /// mapping for such an address. The kernel and JIT maps ignore the mapping.
    pub fn link_address(&self, mapping: Mapping, address: u64) -> Option<LinkAddress> {
        self.placement.link_address(mapping, address)
    }

    /// The function or variable that holds this address, found by binary search.
    ///
    /// Of nested symbols it is the innermost. Of aliases it is one with a size, then a global one
    /// before a weak or a local one, then the one with the fewest leading underscores.
    pub fn symbol(&self, address: LinkAddress) -> Option<Symbol<'_>> {
        match &self.source {
            Source::Kallsyms(kallsyms, blocks) => kallsyms.at(blocks, address),
            _ => self.table().at(address),
        }
    }

    /// The symbol with this raw or demangled name, a global one for choice. This scans the table.
    pub fn symbol_named(&self, name: &str) -> Option<Symbol<'_>> {
        match &self.source {
            Source::Kallsyms(kallsyms, blocks) => Table::named(&kallsyms.tables(blocks), name),
            _ => Table::named(&[self.table()], name),
        }
    }

    /// Every function with this raw or demangled name, in order of address. This scans the table.
    ///
    /// A C++ name needs no parameters. Only an ELF file tells its functions from its variables.
    pub fn functions_named(&self, name: &str) -> Vec<Symbol<'_>> {
        match &self.source {
            Source::Kallsyms(kallsyms, blocks) => {
                let tables = kallsyms.tables(blocks).into_iter();
                tables.flat_map(|table| table.all_named(name, false)).collect()
            }
            source => self.table().all_named(name, matches!(source, Source::Elf(_))),
        }
    }

    /// Every symbol, in no order. One that the binary and its debug file both list may come twice.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let tables = match &self.source {
            Source::Kallsyms(kallsyms, blocks) => kallsyms.tables(blocks),
            _ => vec![self.table()],
        };
        tables.into_iter().flat_map(Table::symbols)
    }

    /// The source position of an address and the inlined calls that lead to it, innermost first.
    ///
    /// It is empty where neither DWARF nor Go's table says. The first call loads the DWARF, and
    /// calls from different threads take turns.
    pub fn frames(&self, address: LinkAddress) -> Vec<Frame> {
        match &self.kept_frames {
            Some(kept) => kept.get_or(address, || self.find_frames(address)),
            None => self.find_frames(address),
        }
    }

    fn find_frames(&self, address: LinkAddress) -> Vec<Frame> {
        let mut frames = Vec::new();
        if let Source::Elf(files) = &self.source {
            frames = self.debug_info.frames(files, address);
            if frames.is_empty() {
                frames = files.go_frames(address).unwrap_or_default();
            }
        }
        frames.extend(self.jitdump().and_then(|dump| dump.frame(address)));
        // With line tables only, LLVM describes just the functions that have inlined calls.
        if let Some(outermost) = frames.last_mut() {
            outermost.name_if_unnamed(|| self.symbol(address).map(|symbol| symbol.name().into()));
        }
        frames
    }

    /// A new reader of the types and variables in its DWARF, if it has any.
    #[cfg(feature = "dwarf")]
    pub fn types(&self) -> Option<crate::Types<'_>> {
        let Source::Elf(files) = &self.source else { return None };
        self.debug_info.types(files)
    }

    /// The file's bytes from this address to the end of the loaded segment that holds it.
    ///
    /// There are none in a debug file, a list of symbols, or a module's file, whose code is not
    /// relocated. With a [kcore](crate::Finder::kcore_dir), kernel code is as it ran.
    pub fn code(&self, address: LinkAddress) -> Option<&[u8]> {
        if let Some(dump) = self.jitdump() {
            return dump.code(address);
        }
        if let Some(kcore) = self.kcore().filter(|kcore| kcore.image().is_some()) {
            return kcore.code(&self.placement, address);
        }
        match &self.source {
            Source::Elf(files) => files.code(address),
            Source::Memory(file, range, start) => {
                let distance = usize::try_from(address.0.checked_sub(*start)?).ok()?;
                file[range.clone()].get(distance..).filter(|code| !code.is_empty())
            }
            _ => None,
        }
    }

    /// The [code](Self::code) of each executable segment of an ELF file, with its address.
    ///
    /// That is what a decoder of bare trace needs for its image.
    pub fn all_code(&self) -> Vec<(LinkAddress, &[u8])> {
        let Source::Elf(files) = &self.source else { return Vec::new() };
        files.main.code_starts().filter_map(|start| Some((start, self.code(start)?))).collect()
    }

    /// The unwind tables and the code of an ELF program, library or vDSO, for an
    /// [`Unwinder`](hwtrace_unwind::Unwinder). They include its debug file's `.debug_frame`.
    #[cfg(feature = "dwarf")]
    pub fn unwind_module(&self) -> Option<&hwtrace_unwind::Module<'static>> {
        let Source::Elf(files) = &self.source else { return None };
        self.debug_info.unwind_module(files)
    }

    /// When each function was where, if the binary is a jitdump.
    pub fn jitdump(&self) -> Option<&JitDump> {
        match &self.source {
            Source::JitDump(dump) => Some(dump),
            _ => None,
        }
    }

    /// Whether all its answers come from ELF files, and none from a running kernel.
    pub(crate) fn is_only_elf(&self) -> bool {
        matches!(self.source, Source::Elf(_)) && self.kcore.is_none()
    }

    /// Where in the ELF file the byte at this address lies, if the file holds it.
    pub fn file_offset(&self, address: LinkAddress) -> Option<FileOffset> {
        match &self.source {
            Source::Elf(files) => files.main.file_offset(address),
            Source::Memory(_, range, start) => {
                self.code(address).map(|_| FileOffset(range.start as u64 + (address.0 - start)))
            }
            _ => None,
        }
    }

    /// From the first byte that an ELF program, library or kernel loads to the end of its `.bss`.
    pub fn extent(&self) -> Option<Range<LinkAddress>> {
        match &self.source {
            Source::Elf(files) => files.main.extent(),
            _ => None,
        }
    }

    /// Where in the ELF file its executable segments lie.
    pub fn code_segments(&self) -> Vec<Range<FileOffset>> {
        match &self.source {
            Source::Elf(files) => files.main.code_segments().collect(),
            _ => Vec::new(),
        }
    }

    /// The architecture of the code, if an ELF file states one that is known.
    pub fn arch(&self) -> Option<Arch> {
        match &self.source {
            Source::Elf(files) => files.main.arch(),
            _ => self.kcore()?.loaded()?.arch(),
        }
    }

    /// The build id, if the file has one.
    pub fn build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    /// A mapped file of this binary that has since been overwritten or shortened, and how.
    ///
    /// If there is one, the answers so far may be wrong. A file may be replaced or deleted.
    pub fn changed_file(&self) -> Option<(&Path, Change)> {
        let own = match &self.source {
            Source::Elf(files) => files.changed_file(),
            Source::Memory(file, ..) => file.changed_file(),
            Source::Archive(members) => {
                members.iter().find_map(|(_, member)| member.as_ref().ok()?.changed_file())
            }
            Source::JitDump(dump) => dump.bytes().changed_file(),
            _ => None,
        };
        own.or_else(|| self.kcore()?.loaded()?.bytes().changed_file())
    }

    /// The parts that answers so far have had to do without, such as damaged MiniDebugInfo or a
    /// missing `.dwo` file. An ELF file reports at most three of each [kind](Error::kind).
    pub fn warnings(&self) -> Vec<Error> {
        let mut warnings = match &self.source {
            Source::Elf(files) => files.warnings.to_vec(),
            Source::Archive(members) => {
                let of = |it: &Result<Self, Error>| {
                    it.as_ref().map_or_else(|error| vec![error.clone()], Self::warnings)
                };
                members.iter().flat_map(|(_, member)| of(member)).collect()
            }
            _ => Vec::new(),
        };
        for warning in warnings.iter_mut().filter(|warning| warning.path().is_none()) {
            if let Some(path) = &self.path {
                *warning = warning.clone().in_file(path);
            }
        }
        warnings
    }

    /// The file that the binary was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Why a [`Finder`](crate::Finder) took it for the one that was asked for.
    pub fn evidence(&self) -> Option<Evidence> {
        self.evidence
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn kcore(&self) -> Option<&Kcore> {
        self.kcore.as_deref()
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| match &self.source {
            Source::Elf(files) => {
                files.table(|address| self.debug_info.function_limit(files, address))
            }
            // The symbols of kallsyms are in its blocks.
            Source::Kallsyms(..) | Source::Archive(_) | Source::Memory(..) => {
                Table::new(Vec::new(), Vec::new(), Overlap::Innermost)
            }
            Source::PerfMap(text) => perf_map::table(text),
            Source::JitDump(dump) => dump.table(),
            Source::List(names, entries) => {
                Table::new(vec![names.clone()], entries.clone(), Overlap::Innermost)
            }
        })
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binary")
            .field("path", &self.path)
            .field("build_id", &self.build_id)
            .finish_non_exhaustive()
    }
}

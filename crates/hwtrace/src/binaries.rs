//! The binaries behind a recording's mappings, each sought once and only when needed.

use std::fmt;
use std::sync::{Arc, OnceLock};

use hwtrace_data::{EmbeddedSymbols, PerfData};
use hwtrace_symbols::{
    Binary, Error, ErrorKind, FileOffset, Find, Finder, Frame, KernelIdentity, LinkAddress,
    Request, Symbol, Symbolizer,
};
use rustc_hash::FxHashMap;

use crate::bpf::BpfCode;
use crate::provenance::Origin;
use crate::timeline::{Address, FileId, FileKind, Identity, MappedFile, Mapping, Timeline};

/// What lies at an [`Address`].
#[derive(Clone, Copy, Debug)]
pub struct Location<'r> {
    file: &'r MappedFile,
    file_offset: Option<FileOffset>,
    inside: Option<(&'r Binary, LinkAddress)>,
    symbol: Option<Symbol<'r>>,
}

impl<'r> Location<'r> {
    /// The file that was mapped there.
    pub fn file(&self) -> &'r MappedFile {
        self.file
    }

    /// Where in a program or library the address lies. The mapping tells, so no binary is needed.
    pub fn file_offset(&self) -> Option<FileOffset> {
        self.file_offset
    }

    /// The binary that holds it, if that was found. In an APK, it is the one library.
    pub fn binary(&self) -> Option<&'r Binary> {
        self.inside.map(|(binary, _)| binary)
    }

    /// The address as the linker knew it, if the binary was found.
    pub fn link_address(&self) -> Option<LinkAddress> {
        self.inside.map(|(_, address)| address)
    }

    /// The function or variable.
    pub fn symbol(&self) -> Option<Symbol<'r>> {
        self.symbol
    }

    /// The distance from the symbol's start.
    pub fn offset(&self) -> Option<u64> {
        Some(self.link_address()?.0.wrapping_sub(self.symbol?.address().0))
    }

    /// The source line: the first of the [`frames`](Self::frames).
    pub fn source(&self) -> Option<Frame> {
        self.frames().into_iter().next()
    }

    /// The source line and the inlined calls that lead to it, innermost first.
    ///
    /// The first call for a binary loads its DWARF. Without that, the list is empty.
    pub fn frames(&self) -> Vec<Frame> {
        self.inside.map_or_else(Vec::new, |(binary, address)| binary.frames(address))
    }
}

/// Where binaries come from.
#[derive(Clone)]
pub(crate) enum Supplier {
    Finder(Arc<dyn Find>),
    Symbolizer(Symbolizer),
}

type Slot = Arc<OnceLock<Result<Arc<Binary>, Box<Error>>>>;

/// The binaries of one part of a stream, for the next.
#[derive(Debug, Default)]
pub(crate) struct Found(FxHashMap<Identity, Slot>);

pub(crate) struct Binaries {
    supplier: Supplier,
    /// By file id.
    found: Vec<Slot>,
    /// The files that the caller placed, which no mapping leads to.
    placed: Vec<FileId>,
    /// How many of those, at the end, are a snapshot's copies of memory.
    dumps: usize,
    /// The recording's own symbol tables: by path, and the kernel's.
    embedded: FxHashMap<Vec<u8>, OwnTable>,
    kallsyms: Option<Vec<u8>>,
    bpf_code: BpfCode,
    origin: Origin,
}

impl fmt::Debug for Binaries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.found.iter().filter_map(|slot| slot.get())).finish()
    }
}

impl Binaries {
    pub(crate) fn new(timeline: &Timeline, origin: Origin) -> Self {
        let found = timeline.files().iter().map(|_| Slot::default()).collect();
        let (placed, dumps, embedded, kallsyms, bpf_code) = Default::default();
        let supplier = Supplier::Finder(Arc::new(Finder::new()));
        Self { supplier, found, placed, dumps, embedded, kallsyms, bpf_code, origin }
    }

    /// Copies the symbols that simpleperf and hiperf put into a recording, and perf's BPF programs.
    pub(crate) fn add_bundled(&mut self, data: &PerfData<'_>) {
        let tables = data.embedded_symbols().into_iter().filter(|table| !table.symbols.is_empty());
        self.embedded.extend(tables.map(|table| (table.path.to_vec(), OwnTable::new(&table))));
        self.kallsyms = data.kallsyms().map(<[u8]>::to_vec);
        self.bpf_code = BpfCode::read(data);
    }

    pub(crate) fn has_placed(&self) -> bool {
        !self.placed.is_empty()
    }

    pub(crate) fn set_supplier(&mut self, supplier: Supplier) {
        let sought = self.found.len() - self.placed.len();
        self.found[..sought].fill_with(Slot::default);
        self.supplier = supplier;
    }

    /// Shares the binaries that are still mapped, and leaves its own in their place.
    ///
    /// Says whether none that it shares has had to be sought again.
    pub(crate) fn inherit(
        &mut self,
        timeline: &Timeline,
        supplier: &Supplier,
        Found(known): &mut Found,
    ) -> bool {
        let (mut before, mut is_same, mut has_new) = (std::mem::take(known), true, false);
        let has_changed = |slot: &Slot| {
            slot.get().is_some_and(|it| it.as_ref().is_ok_and(|it| it.changed_file().is_some()))
        };
        // A JIT compiler goes on adding to its files, so those are read anew.
        let files = timeline.files().iter().zip(&mut self.found);
        for (file, slot) in files.filter(|(file, _)| !file.kind().is_generated()) {
            let (identity, old) = before.remove_entry(file.identity()).unzip();
            match old {
                Some(old) if has_changed(&old) => is_same = false,
                Some(old) => *slot = old,
                None => has_new = true,
            }
            known.insert(identity.unwrap_or_else(|| file.identity().clone()), slot.clone());
        }
        match supplier {
            Supplier::Finder(finder) if has_new => finder.refresh(),
            Supplier::Symbolizer(symbolizer) if has_new => symbolizer.refresh(),
            _ => {}
        }
        self.supplier = supplier.clone();
        is_same
    }

    /// Adds a binary under the newest file id.
    pub(crate) fn place(&mut self, id: FileId, name: &str, binary: Binary) {
        self.found.push(Arc::new(self.of_right_arch(binary.into(), name).map_err(Box::new).into()));
        self.placed.insert(self.placed.len() - self.dumps, id);
    }

    pub(crate) fn place_dump(&mut self, id: FileId, dump: Result<Binary, Error>) {
        self.found.push(Arc::new(dump.map(Arc::new).map_err(Box::new).into()));
        self.placed.push(id);
        self.dumps += 1;
    }

    pub(crate) fn check(&self) -> Result<(), hwtrace_data::Error> {
        let mut binaries = self.found.iter().filter_map(|found| found.get()?.as_deref().ok());
        let Some((path, change)) = binaries.find_map(Binary::changed_file) else { return Ok(()) };
        Err(hwtrace_data::Error::from(hwtrace_data::ErrorKind::Changed(change)).in_file(path))
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &Error> {
        self.found.iter().filter_map(|found| found.get()?.as_ref().err().map(|error| &**error))
    }

    pub(crate) fn unusable_parts(&self) -> impl Iterator<Item = Error> {
        let binaries = self.found.iter().filter_map(|found| found.get()?.as_ref().ok());
        binaries.flat_map(|binary| binary.warnings())
    }

    pub(crate) fn locate<'r>(
        &'r self,
        timeline: &'r Timeline,
        address: Address,
    ) -> Option<Location<'r>> {
        let within = |file: &'r MappedFile, start, length, offset| {
            let mapping = hwtrace_symbols::Mapping::new(start, length, offset);
            // The stack and the heap have no symbols, and that deserves no warning.
            let is_plain_memory =
                matches!(file.kind(), FileKind::Anonymous(_)) && !file.is_executable();
            let binary = (!is_plain_memory).then(|| self.get(timeline, file).ok()).flatten();
            let inside = binary
                .map(|binary| binary.mapped_by(mapping))
                .and_then(|binary| Some((binary, binary.link_address(mapping, address.value())?)));
            Location {
                file,
                file_offset: None,
                inside,
                symbol: inside.and_then(|(binary, address)| binary.symbol(address)),
            }
        };
        if let Some(mapping) = timeline.mapping(address) {
            let (file, start, offset) = (mapping.file(), mapping.start(), mapping.offset());
            let has_offsets = file.kind() == FileKind::User && file.path().starts_with(b"/");
            let file_offset = offset.checked_add(address.value() - start).filter(|_| has_offsets);
            let location = within(file, start, mapping.length(), offset);
            return Some(Location { file_offset: file_offset.map(FileOffset), ..location });
        }
        // The kernel's mapping leaves out its data, and is missing where its addresses are hidden.
        let kernel = address.is_kernel().then(|| timeline.kernel_file());
        let files = self.placed.iter().map(|id| &timeline.files()[id.index()]).chain(kernel);
        let has_code = |(binary, address): (&Binary, _)| binary.code(address).is_some();
        let mut locations = files.map(|file| within(file, 0, u64::MAX, 0));
        locations
            .find(|location| location.symbol.is_some() || location.inside.is_some_and(has_code))
    }

    pub(crate) fn code(&self, timeline: &Timeline, address: Address) -> Option<&[u8]> {
        let mapped = timeline.mapping(address);
        match mapped.map(|mapping| (mapping.file().kind(), mapping)) {
            Some((FileKind::JitDump, mapping)) => return self.jit_code(timeline, mapping, address),
            Some((FileKind::KernelFunction, mapping)) => {
                if let Some(code) = self.kernel_function(timeline, mapping, address.value()) {
                    return Some(code);
                }
            }
            _ => {}
        }
        let mapped = mapped.map(|it| (it.file(), it.start(), it.length(), it.offset()));
        let kernel = (address.is_kernel() && mapped.is_none()).then(|| timeline.kernel_file());
        let unmapped = self.placed.iter().map(|id| &timeline.files()[id.index()]).chain(kernel);
        let mut places = mapped.into_iter().chain(unmapped.map(|file| (file, 0, u64::MAX, 0)));
        places.find_map(|(file, start, length, offset)| {
            let mapping = hwtrace_symbols::Mapping::new(start, length, offset);
            let binary = self.get(timeline, file).ok()?.mapped_by(mapping);
            binary.code(binary.link_address(mapping, address.value())?)
        })
    }

    /// A later function may lie over a part of this one.
    fn jit_code(
        &self,
        timeline: &Timeline,
        mapping: Mapping<'_>,
        address: Address,
    ) -> Option<&[u8]> {
        let offset = mapping.offset().checked_add(address.value() - mapping.start())?;
        let code = self.get(timeline, mapping.file()).ok()?.code(LinkAddress(offset))?;
        Some(&code[..timeline.extent(address)?.min(code.len() as u64) as usize])
    }

    /// The code of a BPF program or a trampoline. Its memory may since have gone to another, so a
    /// copy of the kernel serves only if that lists the same function there.
    fn kernel_function(
        &self,
        timeline: &Timeline,
        mapping: Mapping<'_>,
        address: u64,
    ) -> Option<&[u8]> {
        let (name, distance) = (mapping.file().name(), address - mapping.start());
        let code = match self.bpf_code.function(mapping.start(), name) {
            Some(code) => code.get(distance as usize..)?,
            None => {
                let kernel = self.get(timeline, timeline.kernel_file()).ok()?;
                let at =
                    |it| kernel.link_address(hwtrace_symbols::Mapping::new(0, u64::MAX, 0), it);
                let start = at(mapping.start())?;
                let listed = kernel.symbol(start).filter(|it| it.address() == start);
                // An entry trampoline is an alias of the kernel's own code, at its offset.
                let original = match mapping.offset() {
                    0 => listed.filter(|symbol| symbol.raw_name() == name).map(|_| address)?,
                    offset => offset.checked_add(distance)?,
                };
                kernel.code(at(original)?)?
            }
        };
        Some(&code[..(mapping.length() - distance).min(code.len() as u64) as usize])
    }

    pub(crate) fn get(&self, timeline: &Timeline, file: &MappedFile) -> Result<&Binary, &Error> {
        let find = || self.find(timeline, file).map_err(Box::new);
        self.found[file.id().index()].get_or_init(find).as_deref().map_err(|error| &**error)
    }

    fn find(&self, timeline: &Timeline, file: &MappedFile) -> Result<Arc<Binary>, Error> {
        let (symbol, address) = timeline.kernel_anchor().unwrap_or_default();
        let kernel = KernelIdentity::new()
            .build_id(timeline.kernel_file().build_id())
            .release(self.origin.release.as_deref())
            .anchor(symbol, address);
        let request = match file.kind() {
            FileKind::User => Request::user(file.path()),
            FileKind::CompatVdso => Request::user(crate::timeline::COMPAT_VDSO),
            FileKind::Anonymous(pid) => Request::jit(pid.0),
            FileKind::JitDump => Request::jitdump(file.path()),
            FileKind::Kernel => Request::kernel(),
            FileKind::Module => Request::module(file.path()),
            FileKind::KernelFunction => {
                let whole = (LinkAddress(0), u32::MAX.into(), file.path());
                return Ok(Binary::from_symbols([whole]).with_mapping_start(LinkAddress(0)).into());
            }
        };
        let request = request
            .build_id(file.build_id())
            .provenance(self.origin.provenance(file))
            .kernel_identity(kernel)
            .recorded_here(self.origin.is_here())
            .kcore_dir(self.origin.kcore_dir.as_deref());
        let found = match &self.supplier {
            Supplier::Finder(finder) => finder.find(&request).map(Arc::new),
            Supplier::Symbolizer(symbolizer) => symbolizer.binary(&request),
        };
        let found = found.and_then(|binary| self.checked(binary, file));
        // A process that writes a jitdump has no call to write a map too.
        if let (FileKind::Anonymous(pid), Err(error)) = (file.kind(), &found)
            && error.kind() == ErrorKind::NotFound
            && timeline.markers().binary_search_by_key(&pid, |marker| marker.pid).is_ok()
        {
            return Ok(Binary::from_perf_map("").into());
        }
        // A file that only has the right path is less to be trusted than the recording itself.
        if found.is_ok() && file.build_id().is_some() {
            return found;
        }
        self.bundled(timeline, file, &request).map_or(found, |binary| Ok(binary.into()))
    }

    /// A caller's own way to find binaries may not have compared the build ids.
    fn checked(&self, binary: Arc<Binary>, file: &MappedFile) -> Result<Arc<Binary>, Error> {
        match file.build_id().zip(binary.build_id()) {
            Some((needed, found)) if needed.matches(&found) => Ok(binary),
            Some((needed, found)) => Err(Error::new(
                ErrorKind::WrongBuildId,
                format!("{}: has build id {found}, but {needed} is needed", file.name()),
            )),
            None => self.of_right_arch(binary, file.name()),
        }
    }

    fn of_right_arch(&self, binary: Arc<Binary>, name: &str) -> Result<Arc<Binary>, Error> {
        match self.origin.arch.zip(binary.arch()) {
            Some((needed, found)) if found != needed && Some(found) != needed.compat() => {
                let name = binary.path().map_or(name.into(), |path| path.to_string_lossy());
                let message = format!(
                    "{name}: is for {found}, but the recording is from {needed}; supply the \
                     recorded machine's file"
                );
                Err(Error::new(ErrorKind::WrongArch, message))
            }
            _ => Ok(binary),
        }
    }

    /// The symbols that came with the recording.
    fn bundled(
        &self,
        timeline: &Timeline,
        file: &MappedFile,
        request: &Request<'_>,
    ) -> Option<Binary> {
        let from_kallsyms = match (file.kind(), &self.kallsyms) {
            (FileKind::Kernel, Some(text)) => Binary::from_kallsyms(text.to_vec()).ok(),
            (FileKind::Module, Some(_)) => {
                let kernel = self.get(timeline, timeline.kernel_file()).ok();
                kernel.zip(request.module_name()).and_then(|(kernel, name)| kernel.module(&name))
            }
            _ => None,
        };
        from_kallsyms.or_else(|| Some(self.embedded.get(file.path())?.binary(file.kind())))
    }
}

/// A copy of a table that simpleperf or hiperf embedded.
struct OwnTable {
    start: LinkAddress,
    offset: Option<FileOffset>,
    symbols: Vec<(LinkAddress, u64, Box<[u8]>)>,
}

impl OwnTable {
    fn new(table: &EmbeddedSymbols<'_>) -> Self {
        let symbols = table
            .symbols
            .iter()
            .map(|it| (LinkAddress(it.address), it.size, it.name.into()))
            .collect();
        Self {
            start: LinkAddress(table.code_address),
            offset: table.code_offset.map(FileOffset),
            symbols,
        }
    }

    fn binary(&self, kind: FileKind) -> Binary {
        let binary = Binary::from_symbols(
            self.symbols.iter().map(|(address, size, name)| (*address, *size, name)),
        );
        match (kind, self.offset) {
            (FileKind::User, Some(offset)) => binary.with_file_offset(offset, self.start),
            (FileKind::User, None) => binary.with_mapping_start(self.start),
            _ => binary,
        }
    }
}

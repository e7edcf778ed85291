use std::ops::Range;

use object::elf;

use super::{Elf, Machine};

/// How widely a symbol is visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// `STB_LOCAL`.
    Local,
    /// `STB_WEAK`.
    Weak,
    /// `STB_GLOBAL`.
    Global,
}

/// How the DWARF sections are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `ELFCOMPRESS_ZLIB`.
    Zlib,
    /// `ELFCOMPRESS_ZSTD`.
    Zstd,
}

/// Which parts of a program a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Everything, as the linker leaves it.
    All,
    /// No `.symtab` and no DWARF, as after `strip`. Symbols that are not local stay in `.dynsym`.
    Stripped,
    /// No code, data or true file offsets, as after `objcopy --only-keep-debug`.
    DebugOnly,
}

/// How DWARF names the functions that have lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DwarfNames {
    /// By their symbols' names.
    Own,
    /// Not at all, as when a compiler is asked for line tables only.
    None,
    /// All by the first string in a supplementary file, as after `dwz`.
    Supplementary,
}

/// How segments are placed in the file and in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As GNU ld does on x86: code starts on its own page, at an offset equal to its address.
    Gnu,
    /// As GNU ld does on Arm: the first segment holds both the headers and the code.
    Joined,
    /// As lld does: segments share pages of the file, and each moves on one page in memory.
    Lld,
}

/// A loaded section. They are numbered from 1 in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    Text,
    InitText,
    Plt,
    Got,
    Data,
    Bss,
}

impl Area {
    pub(super) const ALL: [Self; 6] =
        [Self::Text, Self::InitText, Self::Plt, Self::Got, Self::Data, Self::Bss];

    pub(super) fn name(self) -> &'static str {
        [".text", ".init.text", ".plt", ".got.plt", ".data", ".bss"][self as usize]
    }

    pub(super) fn is_code(self) -> bool {
        matches!(self, Self::Text | Self::InitText | Self::Plt)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Symbol {
    pub(super) name: String,
    pub(super) area: Area,
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) kind: elf::SymbolType,
    pub(super) binding: Binding,
}

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) symbol: usize,
    pub(super) offset: u64,
    pub(super) file: String,
    pub(super) line: u32,
}

#[derive(Clone, Debug)]
pub(super) struct InlinedCall {
    pub(super) site: Line,
    pub(super) length: u64,
    pub(super) callee: String,
}

/// Describes an ELF file. Functions and variables are laid out in the order given, with no gaps.
#[derive(Clone, Debug)]
pub struct ElfBuilder {
    pub(super) machine: Machine,
    pub(super) file_type: elf::FileType,
    pub(super) base: Option<u64>,
    pub(super) layout: Layout,
    pub(super) contents: Contents,
    pub(super) compression: Option<Compression>,
    pub(super) dwarf_names: DwarfNames,
    pub(super) other_sections: Vec<(String, Vec<u8>)>,
    pub(super) data_section: &'static str,
    pub(super) build_id: Option<Vec<u8>>,
    pub(super) debug_link: Option<(String, u32)>,
    pub(super) areas: [Vec<u8>; Area::ALL.len()],
    pub(super) symbols: Vec<Symbol>,
    pub(super) imports: Vec<String>,
    pub(super) lines: Vec<Line>,
    pub(super) inlined_calls: Vec<InlinedCall>,
}

impl ElfBuilder {
    /// An empty executable, linked at 0x400000.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            file_type: elf::ET_EXEC,
            base: None,
            layout: Layout::Gnu,
            contents: Contents::All,
            compression: None,
            dwarf_names: DwarfNames::Own,
            other_sections: Vec::new(),
            data_section: Area::Data.name(),
            build_id: None,
            debug_link: None,
            areas: Default::default(),
            symbols: Vec::new(),
            imports: Vec::new(),
            lines: Vec::new(),
            inlined_calls: Vec::new(),
        }
    }

    /// Makes a position-independent executable or a shared library, linked at 0.
    pub fn pie(self, pie: bool) -> Self {
        Self { file_type: if pie { elf::ET_DYN } else { elf::ET_EXEC }, ..self }
    }

    /// Makes a relocatable file, such as a kernel module.
    pub fn relocatable(self) -> Self {
        Self { file_type: elf::ET_REL, ..self }
    }

    /// Sets the link address of the file's first byte. By default, code starts one page later.
    pub fn base(self, address: u64) -> Self {
        Self { base: Some(address), ..self }
    }

    /// Sets how segments are placed.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets which parts are written. Addresses do not depend on it.
    pub fn contents(self, contents: Contents) -> Self {
        Self { contents, ..self }
    }

    /// Compresses the DWARF sections.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Sets how DWARF names functions.
    pub fn dwarf_names(self, dwarf_names: DwarfNames) -> Self {
        Self { dwarf_names, ..self }
    }

    /// Adds a section that is not loaded.
    pub fn section(mut self, name: &str, contents: &[u8]) -> Self {
        self.other_sections.push((name.into(), contents.into()));
        self
    }

    /// Adds a build id.
    pub fn build_id(self, id: &[u8]) -> Self {
        Self { build_id: Some(id.to_vec()), ..self }
    }

    /// Adds a `.gnu_debuglink` with this file name and the checksum of `debug`.
    pub fn debug_link(self, name: &str, debug: &Elf) -> Self {
        Self { debug_link: Some((name.into(), crc32fast::hash(debug.bytes()))), ..self }
    }

    /// Appends a function whose code is zeros.
    pub fn function(self, name: &str, size: u64) -> Self {
        self.code(name, &vec![0; size as usize])
    }

    /// Appends a function with this code.
    pub fn code(self, name: &str, code: &[u8]) -> Self {
        self.append(name, Area::Text, elf::STT_FUNC, code)
    }

    /// Appends the resolver of an indirect function. An [`import`](Self::import) of it is local.
    pub fn indirect_function(self, name: &str, size: u64) -> Self {
        self.append(name, Area::Text, elf::STT_GNU_IFUNC, &vec![0; size as usize])
    }

    /// Appends a function to `.init.text`.
    pub fn init_function(self, name: &str, size: u64) -> Self {
        self.append(name, Area::InitText, elf::STT_FUNC, &vec![0; size as usize])
    }

    /// Marks the next byte of code with a symbol that has no type and no size, such as `_text`.
    pub fn label(self, name: &str) -> Self {
        self.append(name, Area::Text, elf::STT_NOTYPE, &[])
    }

    /// Appends code that has no symbol.
    pub fn padding(mut self, size: u64) -> Self {
        self.areas[Area::Text as usize].extend(vec![0; size as usize]);
        self
    }

    /// Appends a variable to `.data`.
    pub fn variable(self, name: &str, size: u64) -> Self {
        self.data(name, &vec![0; size as usize])
    }

    /// Appends a variable with these contents.
    pub fn data(self, name: &str, contents: &[u8]) -> Self {
        self.append(name, Area::Data, elf::STT_OBJECT, contents)
    }

    /// Gives `.data` another name.
    pub fn data_section(self, name: &'static str) -> Self {
        Self { data_section: name, ..self }
    }

    /// Appends a variable to `.bss`.
    pub fn zeroed_variable(self, name: &str, size: u64) -> Self {
        self.append(name, Area::Bss, elf::STT_OBJECT, &vec![0; size as usize])
    }

    /// Adds a symbol for a range of offsets in the symbol `outer`.
    pub fn alias(mut self, name: &str, outer: &str, range: Range<u64>) -> Self {
        let outer = self.symbols[self.index_of(outer)].clone();
        let (offset, size) = (outer.offset + range.start, range.end - range.start);
        let binding = Binding::Global;
        let kind = if outer.kind == elf::STT_GNU_IFUNC { elf::STT_FUNC } else { outer.kind };
        self.symbols.push(Symbol { name: name.into(), offset, size, kind, binding, ..outer });
        self
    }

    /// Sets the binding of the symbol added last. The default is global.
    pub fn binding(mut self, binding: Binding) -> Self {
        self.symbols.last_mut().expect("no symbol has been added").binding = binding;
        self
    }

    /// Adds a PLT stub for a function of another library, on x86-64, AArch64 and RISC-V.
    pub fn import(mut self, name: &str) -> Self {
        self.imports.push(name.into());
        self
    }

    /// Says in DWARF that a source line starts `offset` bytes into `function`. Offsets must rise.
    pub fn line(mut self, function: &str, offset: u64, file: &str, line: u32) -> Self {
        self.lines.push(Line { symbol: self.index_of(function), offset, file: file.into(), line });
        self
    }

    /// Says in DWARF that a range of offsets in `function` is `callee`, called from `file:line`.
    ///
    /// A range within the one before it is a call made by that callee. The function needs a
    /// [`line`](Self::line).
    pub fn inlined(
        mut self,
        function: &str,
        range: Range<u64>,
        callee: &str,
        file: &str,
        line: u32,
    ) -> Self {
        let symbol = self.index_of(function);
        let site = Line { symbol, offset: range.start, file: file.into(), line };
        let length = range.end - range.start;
        self.inlined_calls.push(InlinedCall { site, length, callee: callee.into() });
        self
    }

    fn append(mut self, name: &str, area: Area, kind: elf::SymbolType, bytes: &[u8]) -> Self {
        let contents = &mut self.areas[area as usize];
        let (offset, size) = (contents.len() as u64, bytes.len() as u64);
        contents.extend(bytes);
        let binding = Binding::Global;
        self.symbols.push(Symbol { name: name.into(), area, offset, size, kind, binding });
        self
    }

    fn index_of(&self, name: &str) -> usize {
        let index = self.symbols.iter().position(|symbol| symbol.name == name);
        index.unwrap_or_else(|| panic!("no symbol is named {name}"))
    }
}

use std::{collections::HashMap, io::Write};

use gimli::write::Writer;
use object::{
    Endianness, elf,
    write::elf::{Encoder, FileHeader, FileHeaderLayout, Rel, SectionHeader, Sym},
};

use super::{
    Binding, Compression, Contents, Elf, ElfBuilder, Machine,
    builder::{Area, Symbol},
    dwarf,
    layout::{self, Plan, SLOT_SIZE},
    machine::STUB_SIZE,
};

impl ElfBuilder {
    /// Writes the file.
    pub fn build(&self) -> Elf {
        file(self)
    }
}

fn file(builder: &ElfBuilder) -> Elf {
    let machine = builder.machine;
    let mut file = File {
        builder,
        plan: Plan::new(builder),
        encoder: Encoder::new(machine.endian(), machine.is_64(), machine.code()),
        bytes: Vec::new(),
        sections: Vec::new(),
        section_names: vec![0],
        addresses: HashMap::new(),
    };
    file.add_areas();
    file.add_build_id();
    file.add_debug_link();
    for (name, contents) in &builder.other_sections {
        let kind = if name.starts_with(".rela") { elf::SHT_RELA } else { elf::SHT_PROGBITS };
        file.add_section(name, header(kind), contents);
    }
    if builder.file_type != elf::ET_REL && builder.contents != Contents::DebugOnly {
        file.add_dynamic_symbols();
    }
    if builder.contents != Contents::Stripped {
        file.add_symbols_and_dwarf();
    }
    file.finish()
}

struct File<'a> {
    builder: &'a ElfBuilder,
    plan: Plan,
    encoder: Encoder<Endianness>,
    bytes: Vec<u8>,
    sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
    addresses: HashMap<String, u64>,
}

impl File<'_> {
    fn add_areas(&mut self) {
        for area in Area::ALL {
            let place = self.plan.place(area);
            let in_file = area != Area::Bss && self.builder.contents != Contents::DebugOnly;
            self.bytes.resize(place.offset as usize, 0);
            if in_file {
                self.bytes.extend(&self.builder.areas[area as usize]);
            }
            let access = if area.is_code() { elf::SHF_EXECINSTR } else { elf::SHF_WRITE };
            let name = if area == Area::Data { self.builder.data_section } else { area.name() };
            self.sections.push(SectionHeader {
                sh_name: add_string(&mut self.section_names, name),
                sh_flags: elf::SHF_ALLOC | access,
                sh_addr: place.address,
                sh_offset: place.offset,
                sh_size: place.size,
                sh_addralign: 16,
                ..header(if in_file { elf::SHT_PROGBITS } else { elf::SHT_NOBITS })
            });
        }
        for symbol in &self.builder.symbols {
            self.addresses.insert(symbol.name.clone(), self.address_of(symbol));
        }
    }

    fn add_build_id(&mut self) {
        let Some(id) = &self.builder.build_id else { return };
        let mut note = [4, id.len() as u32, elf::NT_GNU_BUILD_ID.0].map(|n| self.word(n)).concat();
        note.extend(b"GNU\0".iter().chain(id));
        note.resize(note.len().next_multiple_of(4), 0);
        let header = SectionHeader { sh_addralign: 4, ..header(elf::SHT_NOTE) };
        self.add_section(".note.gnu.build-id", header, &note);
    }

    fn add_debug_link(&mut self) {
        let Some((name, checksum)) = &self.builder.debug_link else { return };
        let mut link = name.clone().into_bytes();
        link.resize((name.len() + 1).next_multiple_of(4), 0);
        link.extend(self.word(*checksum));
        self.add_section(".gnu_debuglink", header(elf::SHT_PROGBITS), &link);
    }

    fn add_dynamic_symbols(&mut self) {
        let builder = self.builder;
        let (mut table, mut strings, mut relocations) = (Vec::new(), vec![0], Vec::new());
        self.encoder.null_symbol(&mut table);
        let (plt, got) = (self.plan.place(Area::Plt), self.plan.place(Area::Got));
        for (index, name) in (0..).zip(&builder.imports) {
            self.encoder.symbol(&mut table, &undefined(add_string(&mut strings, name)));

            let (stub, r_offset) = (index * STUB_SIZE, got.address + index * SLOT_SIZE);
            let (code, r_type) = builder.machine.plt_stub(plt.address + stub, r_offset);
            self.bytes[(plt.offset + stub) as usize..][..code.len()].copy_from_slice(&code);
            self.addresses.insert(format!("{name}@plt"), plt.address + stub);
            self.addresses.insert(format!("{name}@got"), r_offset);
            let is_resolver = |it: &&Symbol| it.kind == elf::STT_GNU_IFUNC && it.name == *name;
            let relocation = match builder.symbols.iter().find(is_resolver) {
                Some(resolver) => Rel {
                    r_offset,
                    r_sym: 0,
                    r_type: builder.machine.indirect_relocation(),
                    r_addend: self.address_of(resolver) as i64,
                },
                None => Rel { r_offset, r_sym: index as u32 + 1, r_type, r_addend: 0 },
            };
            self.encoder.relocation(&mut relocations, true, &relocation);
        }
        for symbol in builder.symbols.iter().filter(|symbol| symbol.binding != Binding::Local) {
            self.encode_symbol(symbol, &mut table, &mut strings);
        }
        let strings = self.add_section(".dynstr", header(elf::SHT_STRTAB), &strings);
        let table_header = self.encoder.dynsym_section_header(strings, 1);
        let sh_link = self.add_section(".dynsym", table_header, &table);
        let header = SectionHeader { sh_link, ..self.encoder.relocation_section_header(true) };
        self.add_section(".rela.plt", header, &relocations);
    }

    fn add_symbols_and_dwarf(&mut self) {
        let symbols = &self.builder.symbols;
        let (mut order, globals): (Vec<_>, Vec<_>) =
            (0..symbols.len()).partition(|&index| symbols[index].binding == Binding::Local);
        let first_global = order.len() as u32 + 1;
        order.extend(globals);

        let (mut table, mut strings) = (Vec::new(), vec![0]);
        self.encoder.null_symbol(&mut table);
        for &index in &order {
            self.encode_symbol(&symbols[index], &mut table, &mut strings);
        }
        let strings = self.add_section(".strtab", header(elf::SHT_STRTAB), &strings);
        let header = self.encoder.symtab_section_header(strings, first_global);
        let symtab = self.add_section(".symtab", header, &table);
        if !self.builder.lines.is_empty() {
            self.add_dwarf(symtab, &order);
        }
    }

    fn add_dwarf(&mut self, symtab: u32, symbol_order: &[usize]) {
        for (name, mut section) in dwarf::sections(self.builder) {
            let mut relocations = Vec::new();
            for reference in section.references {
                if self.builder.file_type == elf::ET_REL {
                    let index = symbol_order.iter().position(|&index| index == reference.symbol);
                    let relocation = Rel {
                        r_offset: reference.offset as u64,
                        r_sym: index.unwrap() as u32 + 1,
                        r_type: self.builder.machine.address_relocation(),
                        r_addend: reference.addend,
                    };
                    self.encoder.relocation(&mut relocations, true, &relocation);
                } else {
                    let symbol = &self.builder.symbols[reference.symbol];
                    let value = self.address_of(symbol) + reference.addend as u64;
                    section.bytes.write_udata_at(reference.offset, value, reference.size).unwrap();
                }
            }
            let sh_info = self.add_debug_section(name, section.bytes.slice());
            if !relocations.is_empty() {
                let header = self.encoder.relocation_section_header(true);
                let header = SectionHeader { sh_link: symtab, sh_info, ..header };
                self.add_section(&format!(".rela{name}"), header, &relocations);
            }
        }
    }

    fn add_debug_section(&mut self, name: &str, bytes: &[u8]) -> u32 {
        let plain = header(elf::SHT_PROGBITS);
        let (format, packed) = match self.builder.compression {
            None => return self.add_section(name, plain, bytes),
            Some(Compression::Zlib) => {
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
                encoder.write_all(bytes).unwrap();
                (elf::ELFCOMPRESS_ZLIB, encoder.finish().unwrap())
            }
            Some(Compression::Zstd) => {
                let level = ruzstd::encoding::CompressionLevel::Fastest;
                (elf::ELFCOMPRESS_ZSTD, ruzstd::encoding::compress_to_vec(bytes, level))
            }
        };
        let size = bytes.len() as u32;
        let fields = match (self.encoder.is_64(), self.encoder.endian()) {
            (false, _) => vec![format.0, size, 1],
            (true, Endianness::Little) => vec![format.0, 0, size, 0, 1, 0],
            (true, Endianness::Big) => vec![format.0, 0, 0, size, 0, 1],
        };
        let contents: Vec<_> = fields.iter().flat_map(|&n| self.word(n)).chain(packed).collect();
        self.add_section(name, SectionHeader { sh_flags: elf::SHF_COMPRESSED, ..plain }, &contents)
    }

    fn finish(mut self) -> Elf {
        let mut names = self.section_names.clone();
        add_string(&mut names, ".shstrtab");
        let shstrtab_index = self.add_section(".shstrtab", header(elf::SHT_STRTAB), &names);
        let e_shoff = self.align();

        let Self { builder, plan, encoder, mut bytes, sections, addresses, .. } = self;
        let segments = match builder.file_type {
            elf::ET_REL => Vec::new(),
            _ => plan.program_headers(builder.contents),
        };
        let layout = FileHeaderLayout {
            e_phoff: if segments.is_empty() { 0 } else { encoder.file_header_size() },
            segment_num: segments.len() as u32,
            e_shoff,
            section_num: sections.len() as u32 + 1,
            shstrtab_index,
        };
        encoder.null_section_header(&mut bytes, &layout);
        for section in &sections {
            encoder.section_header(&mut bytes, section);
        }

        let header = FileHeader {
            e_type: builder.file_type,
            e_machine: builder.machine.code(),
            ..Default::default()
        };
        let mut start = Vec::new();
        encoder.file_header(&mut start, &header, &layout).unwrap();
        for segment in &segments {
            encoder.program_header(&mut start, segment);
        }
        bytes[..start.len()].copy_from_slice(&start);
        let (text, data) = (layout::pages_of(&plan.text()), layout::pages_of(&plan.data()));
        Elf { bytes, addresses, text, data }
    }

    fn encode_symbol(&self, symbol: &Symbol, table: &mut Vec<u8>, strings: &mut Vec<u8>) {
        let binding = match symbol.binding {
            Binding::Local => elf::STB_LOCAL,
            Binding::Weak => elf::STB_WEAK,
            Binding::Global => elf::STB_GLOBAL,
        };
        let is_thumb = self.builder.machine == Machine::Arm && symbol.kind == elf::STT_FUNC;
        let sym = Sym {
            section: Some(symbol.area as u32 + 1),
            st_info: elf::SymbolInfo::new(binding, symbol.kind),
            st_value: self.address_of(symbol) | u64::from(is_thumb),
            st_size: symbol.size,
            ..undefined(add_string(strings, &symbol.name))
        };
        self.encoder.symbol(table, &sym);
    }

    /// Appends a section that is not loaded, and returns its index.
    fn add_section(&mut self, name: &str, header: SectionHeader, contents: &[u8]) -> u32 {
        let (sh_offset, sh_size) = (self.align(), contents.len() as u64);
        let sh_name = add_string(&mut self.section_names, name);
        let sh_flags = header.sh_flags & elf::SHF_COMPRESSED;
        self.bytes.extend(contents);
        self.sections.push(SectionHeader { sh_name, sh_flags, sh_offset, sh_size, ..header });
        self.sections.len() as u32
    }

    fn align(&mut self) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.bytes.len() as u64
    }

    fn address_of(&self, symbol: &Symbol) -> u64 {
        self.plan.place(symbol.area).address + symbol.offset
    }

    fn word(&self, value: u32) -> [u8; 4] {
        self.builder.machine.order().u32_bytes(value)
    }
}

fn header(sh_type: elf::SectionType) -> SectionHeader {
    SectionHeader { sh_type, sh_addralign: 1, ..Default::default() }
}

fn undefined(st_name: u32) -> Sym {
    Sym {
        section: None,
        st_name,
        st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
        st_other: Default::default(),
        st_shndx: elf::SHN_UNDEF,
        st_value: 0,
        st_size: 0,
    }
}

fn add_string(table: &mut Vec<u8>, text: &str) -> u32 {
    let offset = table.len() as u32;
    table.extend(text.bytes().chain([0]));
    offset
}

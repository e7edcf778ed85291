use gimli::{
    Encoding, Format, LineEncoding, RunTimeEndian,
    write::{
        Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Range,
        RangeList, RelocateWriter, Relocation, RelocationTarget, Sections, Unit, UnitEntryId,
        Writer,
    },
};
use object::Endianness;

use super::{DwarfNames, ElfBuilder};

/// A DWARF section, and the places in it that hold a symbol's address.
#[derive(Clone, Debug)]
pub(super) struct DebugSection {
    pub(super) bytes: EndianVec<RunTimeEndian>,
    pub(super) references: Vec<Reference>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reference {
    pub(super) offset: usize,
    pub(super) size: u8,
    pub(super) symbol: usize,
    pub(super) addend: i64,
    // Section offsets are known at once, but gimli reports them before it makes room for them.
    is_section_offset: bool,
}

impl RelocateWriter for DebugSection {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, Relocation { offset, size, target, addend, .. }: Relocation) {
        let (symbol, is_section_offset) = match target {
            RelocationTarget::Symbol(symbol) => (symbol, false),
            RelocationTarget::Section(_) => (0, true),
        };
        self.references.push(Reference { offset, size, symbol, addend, is_section_offset });
    }
}

/// One unit that describes every function with lines.
pub(super) fn sections(builder: &ElfBuilder) -> Vec<(&'static str, DebugSection)> {
    let address_size = if builder.machine.is_64() { 8 } else { 4 };
    let encoding = Encoding { format: Format::Dwarf32, version: 5, address_size };
    let mut dwarf = DwarfUnit::new(encoding);
    let unit = &mut dwarf.unit;
    let (directory, name) = (string("/src"), string("unit.c"));
    unit.line_program =
        LineProgram::new(encoding, LineEncoding::default(), directory, None, name, None);

    let mut ranges = Vec::new();
    for (index, symbol) in builder.symbols.iter().enumerate() {
        if builder.lines.iter().any(|line| line.symbol == index) {
            ranges.push(Range::StartLength { begin: address(index, 0), length: symbol.size });
            add_lines(unit, builder, index);
            add_function(unit, builder, index);
        }
    }
    let (root, ranges) = (unit.root(), unit.ranges.add(RangeList(ranges)));
    unit.get_mut(root).set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    unit.get_mut(root).set(gimli::DW_AT_comp_dir, AttributeValue::String("/src".into()));

    let endian = match builder.machine.endian() {
        Endianness::Little => RunTimeEndian::Little,
        Endianness::Big => RunTimeEndian::Big,
    };
    let empty = DebugSection { bytes: EndianVec::new(endian), references: Vec::new() };
    let mut sections = Sections::new(empty);
    dwarf.write(&mut sections).unwrap();

    let mut written = Vec::new();
    let keep = |id: gimli::SectionId, section: &mut DebugSection| {
        for reference in section.references.extract_if(.., |it| it.is_section_offset) {
            section.bytes.write_udata_at(reference.offset, reference.addend as u64, 4)?;
        }
        if !section.bytes.slice().is_empty() {
            written.push((id.name(), section.clone()));
        }
        gimli::write::Result::Ok(())
    };
    sections.for_each_mut(keep).unwrap();
    written
}

fn add_lines(unit: &mut Unit, builder: &ElfBuilder, symbol: usize) {
    unit.line_program.begin_sequence(Some(address(symbol, 0)));
    for line in builder.lines.iter().filter(|line| line.symbol == symbol) {
        let file = add_file(unit, &line.file);
        let row = unit.line_program.row();
        (row.address_offset, row.file, row.line) = (line.offset, file, line.line.into());
        unit.line_program.generate_row();
    }
    unit.line_program.end_sequence(builder.symbols[symbol].size);
}

fn add_function(unit: &mut Unit, builder: &ElfBuilder, symbol: usize) {
    let function = &builder.symbols[symbol];
    let entry = add_subprogram(unit, &function.name);
    set_code(unit, entry, address(symbol, 0), function.size);
    match builder.dwarf_names {
        DwarfNames::Own => {}
        DwarfNames::None => unit.get_mut(entry).delete(gimli::DW_AT_name),
        DwarfNames::Supplementary => {
            let first = AttributeValue::DebugStrRefSup(gimli::DebugStrOffset(0));
            unit.get_mut(entry).set(gimli::DW_AT_name, first);
        }
    }

    let mut callers = vec![(entry, function.size)];
    for call in builder.inlined_calls.iter().filter(|call| call.site.symbol == symbol) {
        callers.retain(|&(_, end)| call.site.offset < end);
        let (origin, file) = (add_subprogram(unit, &call.callee), add_file(unit, &call.site.file));
        let id = unit.add(callers.last().unwrap().0, gimli::DW_TAG_inlined_subroutine);
        set_code(unit, id, address(symbol, call.site.offset), call.length);
        let entry = unit.get_mut(id);
        entry.set(gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        entry.set(gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
        entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(call.site.line.into()));
        callers.push((id, call.site.offset + call.length));
    }
}

fn add_subprogram(unit: &mut Unit, name: &str) -> UnitEntryId {
    let id = unit.add(unit.root(), gimli::DW_TAG_subprogram);
    unit.get_mut(id).set(gimli::DW_AT_name, AttributeValue::String(name.into()));
    id
}

fn set_code(unit: &mut Unit, id: UnitEntryId, start: Address, length: u64) {
    unit.get_mut(id).set(gimli::DW_AT_low_pc, AttributeValue::Address(start));
    unit.get_mut(id).set(gimli::DW_AT_high_pc, AttributeValue::Udata(length));
}

fn add_file(unit: &mut Unit, name: &str) -> FileId {
    let directory = unit.line_program.default_directory();
    unit.line_program.add_file(string(name), directory, None)
}

fn address(symbol: usize, offset: u64) -> Address {
    Address::Symbol { symbol, addend: offset as i64 }
}

fn string(text: &str) -> LineString {
    LineString::String(text.into())
}

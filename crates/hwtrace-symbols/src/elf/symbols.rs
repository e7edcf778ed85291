//! `.symtab` and `.dynsym`.

use std::ops::Range;

use object::{
    elf,
    read::elf::{ElfFile, FileHeader, SectionHeader, Sym, SymbolTable},
};

use super::sections::{Place, Places};
use crate::table::{Binding, Entry, Form, Name, is_assembler_label};

/// Appends the functions, variables and labels of a file, which is the table's text number `text`.
/// Indirect functions also go to `ifuncs`.
pub(super) fn read<H: FileHeader>(
    file: &ElfFile<'_, H>,
    text: u8,
    entries: &mut Vec<Entry>,
    ifuncs: &mut Vec<Entry>,
) {
    let mut table = file.elf_symbol_table();
    if table.is_empty() {
        table = file.elf_dynamic_symbol_table();
    }
    let Some(strings) = Strings::new(file, table, text) else { return };
    let (endian, places) = (file.endian(), Places::new(file));
    let has_thumb_bit = file.elf_header().e_machine(endian) == elf::EM_ARM;
    let nowhere = Place { addresses: 0..0, bias: 0, is_code: false };

    entries.reserve(table.len());
    entries.extend(table.enumerate().filter_map(|(index, symbol)| {
        let name = strings.name(symbol.st_name(endian), Form::Versioned)?;
        let (mut value, size): (u64, u64) =
            (symbol.st_value(endian).into(), symbol.st_size(endian).into());
        match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => value &= !u64::from(has_thumb_bit),
            elf::STT_OBJECT => {}
            elf::STT_NOTYPE if !is_assembler_label(file.data().get(name.range.clone())?) => {}
            _ => return None,
        }
        let place = match table.symbol_section(endian, symbol, index).ok()? {
            Some(section) => places.get(section)?,
            // Some kernels' linker scripts make their anchor absolute.
            None if symbol.is_absolute(endian) && size == 0 && value != 0 => &nowhere,
            None => return None,
        };
        let address = value.wrapping_add(place.bias);
        let runs_on = place.is_code && place.addresses.contains(&address);
        let limit = if runs_on { place.addresses.end } else { address };
        let binding = match symbol.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        };
        let entry = Entry { address, size, limit, binding, name };
        if symbol.st_type() == elf::STT_GNU_IFUNC {
            ifuncs.push(entry.clone());
        }
        Some(entry)
    }));
}

/// Where a symbol table's names are. They are not read until they are needed.
pub(super) struct Strings {
    text: u8,
    range: Range<usize>,
}

impl Strings {
    pub(super) fn new<H: FileHeader>(
        file: &ElfFile<'_, H>,
        table: &SymbolTable<'_, H>,
        text: u8,
    ) -> Option<Self> {
        let section = file.elf_section_table().section(table.string_section()).ok()?;
        let (offset, size) = section.file_range(file.endian())?;
        let range = offset.try_into().ok()?..offset.checked_add(size)?.try_into().ok()?;
        Some(Self { text, range })
    }

    pub(super) fn name(&self, offset: u32, form: Form) -> Option<Name> {
        let range = self.range.start.checked_add(offset.try_into().ok()?)?..self.range.end;
        (offset != 0 && !range.is_empty()).then_some(Name { text: self.text, range, form })
    }
}

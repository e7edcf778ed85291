//! Split DWARF for x86-64, which gimli does not write.

use std::ops::Range;

use gimli::{DwAt, DwForm, DwTag, constants::*, leb128};

use super::{Contents, Elf, ElfBuilder, Machine};

/// A unit with a function `outer`, the second half of which is an inlined call of `inner`.
#[derive(Clone, Debug)]
pub struct SplitUnit {
    /// 5, or 4 for GNU's extension.
    pub version: u16,
    /// What ties the unit to its skeleton.
    pub id: u64,
    /// The function's addresses.
    pub code: Range<u64>,
    /// How many times `inner` is inlined into itself, counting the first call.
    pub depth: usize,
}

impl SplitUnit {
    /// Adds the skeleton, which names the `.dwo` file, to a program that has no other DWARF.
    pub fn skeleton(&self, program: ElfBuilder, directory: &str, name: &str) -> ElfBuilder {
        let (tag, name_attribute, base) = match self.version {
            5 => (DW_TAG_skeleton_unit, DW_AT_dwo_name, DW_AT_addr_base),
            _ => (DW_TAG_compile_unit, DW_AT_GNU_dwo_name, DW_AT_GNU_addr_base),
        };
        let mut unit = Entries::default();
        let mut attributes = vec![
            (DW_AT_low_pc, DW_FORM_addr, self.code.start.to_le_bytes().to_vec()),
            (DW_AT_high_pc, DW_FORM_data8, self.size().to_le_bytes().to_vec()),
            (DW_AT_comp_dir, DW_FORM_string, string(directory)),
            (name_attribute, DW_FORM_string, string(name)),
            (base, DW_FORM_sec_offset, 8u32.to_le_bytes().to_vec()),
        ];
        attributes.extend(self.id_attribute());
        unit.open(tag, &attributes);
        let header = [20, 0, 0, 0, 5, 0, 8, 0];
        let addresses = [self.code.start, self.code.start + self.size() / 2].map(u64::to_le_bytes);
        program
            .section(".debug_abbrev", &unit.abbreviations())
            .section(".debug_info", &self.info(DW_UT_skeleton, &unit))
            .section(".debug_addr", &[&header, addresses.as_flattened()].concat())
    }

    /// The `.dwo` file. In DWARF 5, another unit comes first.
    pub fn object(&self) -> Elf {
        let unit = self.entries();
        let other = Self { id: !self.id, ..self.clone() }.info(DW_UT_split_compile, &unit);
        let before = if self.version == 5 { other } else { Vec::new() };
        file(&unit, &[before, self.info(DW_UT_split_compile, &unit)].concat()).build()
    }

    /// A `.dwp` file with this unit.
    pub fn package(&self) -> Elf {
        let unit = self.entries();
        let info = self.info(DW_UT_split_compile, &unit);
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
        let [low, high] = [self.id as u32, (self.id >> 32) as u32];
        let slots = if low % 2 == 0 { [low, high, 0, 0, 1, 0] } else { [0, 0, low, high, 0, 1] };
        let sizes = [info.len(), unit.abbreviations().len()].map(|size| size as u32);
        let index = [
            words(&[if self.version == 5 { 5 } else { 2 }, 2, 1, 2]),
            words(&slots),
            words(&[DW_SECT_INFO.0, DW_SECT_ABBREV.0, 0, 0]),
            words(&sizes),
        ];
        file(&unit, &info).section(".debug_cu_index", &index.concat()).build()
    }

    fn size(&self) -> u64 {
        self.code.end - self.code.start
    }

    fn id_attribute(&self) -> Option<Attribute> {
        (self.version < 5).then(|| (DW_AT_GNU_dwo_id, DW_FORM_data8, self.id.to_le_bytes().into()))
    }

    fn entries(&self) -> Entries {
        let form = if self.version == 5 { DW_FORM_addrx } else { DW_FORM_GNU_addr_index };
        let function = |name, index, size: u64| {
            [
                (DW_AT_name, DW_FORM_string, string(name)),
                (DW_AT_low_pc, form, vec![index]),
                (DW_AT_high_pc, DW_FORM_data8, size.to_le_bytes().to_vec()),
            ]
        };
        let mut unit = Entries::default();
        unit.open(DW_TAG_compile_unit, self.id_attribute().as_slice());
        unit.open(DW_TAG_subprogram, &function("outer", 0, self.size()));
        for _ in 0..self.depth {
            unit.open(DW_TAG_inlined_subroutine, &function("inner", 1, self.size() / 2));
        }
        unit
    }

    fn info(&self, kind: gimli::DwUt, unit: &Entries) -> Vec<u8> {
        let header = match self.version {
            5 => [&[5, 0, kind.0, 8, 0, 0, 0, 0][..], &self.id.to_le_bytes()].concat(),
            _ => vec![4, 0, 0, 0, 0, 0, 8],
        };
        let body = [&header[..], &unit.entries, &vec![0; unit.count as usize]].concat();
        [&(body.len() as u32).to_le_bytes()[..], &body].concat()
    }
}

fn file(unit: &Entries, info: &[u8]) -> ElfBuilder {
    ElfBuilder::new(Machine::X86_64)
        .relocatable()
        .contents(Contents::Stripped)
        .section(".debug_abbrev.dwo", &unit.abbreviations())
        .section(".debug_info.dwo", info)
}

fn string(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

type Attribute = (DwAt, DwForm, Vec<u8>);

/// Entries that each lie within the one before, and each have their own abbreviation.
#[derive(Default)]
struct Entries {
    abbreviations: Vec<u8>,
    entries: Vec<u8>,
    count: u64,
}

impl Entries {
    fn open(&mut self, tag: DwTag, attributes: &[Attribute]) {
        self.count += 1;
        let specifications = attributes.iter().flat_map(|(name, form, _)| [name.0, form.0]);
        let numbers = [tag.0, 1].into_iter().chain(specifications).chain([0, 0]).map(u64::from);
        for number in [self.count].into_iter().chain(numbers) {
            leb128::write::unsigned(&mut self.abbreviations, number).unwrap();
        }
        leb128::write::unsigned(&mut self.entries, self.count).unwrap();
        self.entries.extend(attributes.iter().flat_map(|(.., value)| value));
    }

    fn abbreviations(&self) -> Vec<u8> {
        [&self.abbreviations[..], &[0]].concat()
    }
}

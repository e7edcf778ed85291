//! A binary's units, wherever they lie, and the references between their entries.

use std::{cell::OnceCell, collections::HashMap, ops::Range, sync::Arc};

use addr2line::SplitDwarfLoad;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, DwAt, UnitHeader, UnitOffset, UnitType,
};

use super::outline::Outline;
use crate::dwarf::{Reader, Sources, SplitUnits};

/// A concrete entry leads to an abstract one, and that to a declaration.
const MAX_ORIGINS: usize = 4;

type Dwarf<'b> = gimli::Dwarf<Reader<'b>>;
type Parsed<'b> = (Arc<Dwarf<'b>>, gimli::Unit<Reader<'b>>);
pub(super) type Entry<'b> = gimli::DebuggingInformationEntry<Reader<'b>>;
pub(super) type UnitRef<'u, 'b> = gimli::UnitRef<'u, Reader<'b>>;

/// Where a debugging information entry lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Die {
    pub(super) unit: usize,
    pub(super) offset: UnitOffset,
}

struct Slot<'b> {
    header: UnitHeader<Reader<'b>>,
    /// For a skeleton, it is the split unit.
    parsed: OnceCell<Option<Box<Parsed<'b>>>>,
    outline: OnceCell<Outline<'b>>,
}

pub(super) struct Units<'b> {
    dwarf: Arc<Dwarf<'b>>,
    split: Option<&'b dyn SplitUnits>,
    slots: Vec<Slot<'b>>,
    /// The slots of `.debug_info`, and of that in dwz's shared file. `.debug_types` follows.
    main: Range<usize>,
    shared: Range<usize>,
    signatures: HashMap<DebugTypeSignature, Die>,
    /// Each in order of address.
    code: OnceCell<Vec<(Range<u64>, usize)>>,
    statics: OnceCell<Vec<(u64, Die)>>,
    classes: OnceCell<HashMap<&'b [u8], Vec<Die>>>,
}

impl<'b> Units<'b> {
    pub(super) fn new(sources: &'b Sources) -> Self {
        let dwarf = Arc::new(sources.borrow());
        let mut headers = Vec::from_iter(dwarf.units().map_while(Result::ok));
        let main = 0..headers.len();
        headers.extend(dwarf.sup().iter().flat_map(|sup| sup.units().map_while(Result::ok)));
        let shared = main.end..headers.len();
        headers.extend(dwarf.type_units().map_while(Result::ok));

        let mut signatures = HashMap::new();
        for (unit, header) in headers.iter().enumerate() {
            if let UnitType::Type { type_signature, type_offset } = header.type_() {
                signatures.insert(type_signature, Die { unit, offset: type_offset });
            }
        }
        let slot = |header| Slot { header, parsed: OnceCell::new(), outline: OnceCell::new() };
        let (slots, split) = (headers.into_iter().map(slot).collect(), sources.split.as_deref());
        let (code, statics, classes) = Default::default();
        Self { dwarf, split, slots, main, shared, signatures, code, statics, classes }
    }

    pub(super) fn unit(&self, index: usize) -> Option<UnitRef<'_, 'b>> {
        let parsed = self.slots[index].parsed.get_or_init(|| self.parse(index).map(Box::new));
        parsed.as_deref().map(|(dwarf, unit)| unit.unit_ref(dwarf))
    }

    fn parse(&self, index: usize) -> Option<Parsed<'b>> {
        let dwarf =
            if self.shared.contains(&index) { self.dwarf.sup.as_ref()? } else { &self.dwarf };
        let unit = dwarf.unit(self.slots[index].header).ok()?;
        let Some(dwo_id) = unit.dwo_id else { return Some((dwarf.clone(), unit)) };
        let path = unit.dwo_name().ok()?.and_then(|name| dwarf.attr_string(&unit, name).ok());
        let load = SplitDwarfLoad { dwo_id, comp_dir: unit.comp_dir, path, parent: dwarf.clone() };
        let dwarf = self.split?.unit(&load)?;
        let mut split = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        split.copy_relocated_attributes(&unit);
        Some((Arc::new(dwarf), split))
    }

    fn outline(&self, index: usize) -> &Outline<'b> {
        self.slots[index]
            .outline
            .get_or_init(|| self.unit(index).map(Outline::of).unwrap_or_default())
    }

    pub(super) fn entry(&self, die: Die) -> Option<Entry<'b>> {
        self.unit(die.unit)?.entry(die.offset).ok()
    }

    /// An entry's children, up to any damage.
    pub(super) fn children(&self, die: Die) -> Vec<Entry<'b>> {
        let mut found = Vec::new();
        let Some(unit) = self.unit(die.unit) else { return found };
        let Ok(mut entries) = unit.entries_raw(Some(die.offset)) else { return found };
        let mut entry = Entry::null();
        while entries.read_entry(&mut entry).is_ok() && entries.next_depth() > 0 {
            if !entry.is_null() && entry.depth() == 1 {
                found.push(entry.clone());
            }
        }
        found
    }

    /// The entry to which an attribute of an entry of this unit refers.
    pub(super) fn reference(&self, unit: usize, entry: &Entry<'b>, name: DwAt) -> Option<Die> {
        match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(Die { unit, offset }),
            AttributeValue::DebugTypesRef(signature) => self.signatures.get(&signature).copied(),
            AttributeValue::DebugInfoRefSup(offset) => self.among(&self.shared, offset),
            AttributeValue::DebugInfoRef(offset) => {
                let own = self.unit(unit)?;
                if own.dwo_id.is_some() {
                    return Some(Die { unit, offset: offset.to_unit_offset(&own.header)? });
                }
                self.among(
                    if self.shared.contains(&unit) { &self.shared } else { &self.main },
                    offset,
                )
            }
            _ => None,
        }
    }

    fn among(&self, units: &Range<usize>, offset: DebugInfoOffset) -> Option<Die> {
        let after =
            self.slots[units.clone()].partition_point(|it| it.header.offset().0 <= offset.0);
        let unit = units.start + after.checked_sub(1)?;
        Some(Die { unit, offset: offset.to_unit_offset(&self.slots[unit].header)? })
    }

    /// A variable's type, which its abstract origin or its declaration may state.
    pub(super) fn type_of(&self, mut die: Die) -> Option<Die> {
        for _ in 0..MAX_ORIGINS {
            let entry = self.entry(die)?;
            let follow = |name| self.reference(die.unit, &entry, name);
            if let Some(found) = follow(gimli::DW_AT_type) {
                return Some(found);
            }
            die = follow(gimli::DW_AT_abstract_origin)
                .or_else(|| follow(gimli::DW_AT_specification))?;
        }
        None
    }

    pub(super) fn name(&self, unit: usize, entry: &Entry<'b>) -> Option<&'b [u8]> {
        Some(self.unit(unit)?.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?.slice())
    }

    /// The namespace or type in which a namespace or type is declared.
    pub(super) fn parent(&self, die: Die) -> Option<Die> {
        Some(Die { offset: self.outline(die.unit).parent(die.offset)?, ..die })
    }

    /// The subprogram whose code holds an address.
    pub(super) fn function(&self, address: u64) -> Option<Die> {
        let code = self.code.get_or_init(|| self.code_ranges());
        let (range, unit) = code[..code.partition_point(|it| it.0.start <= address)].last()?;
        let offset = range.contains(&address).then(|| self.outline(*unit).function(address))??;
        Some(Die { unit: *unit, offset })
    }

    fn code_ranges(&self) -> Vec<(Range<u64>, usize)> {
        let mut code = Vec::new();
        for index in self.main.clone() {
            let Ok(unit) = self.dwarf.unit(self.slots[index].header) else { continue };
            let Ok(ranges) = self.dwarf.unit_ranges(&unit) else { continue };
            code.extend(super::outline::live(ranges).map(|range| (range, index)));
        }
        code.sort_unstable_by_key(|(range, unit)| (range.start, range.end, *unit));
        code
    }

    /// The last static variable that starts at or before an address, and where it starts.
    pub(super) fn static_before(&self, address: u64) -> Option<(u64, Die)> {
        let statics = self.statics.get_or_init(|| {
            let of = |unit| {
                let own = self.outline(unit).statics.iter();
                own.map(move |&(address, offset)| (address, Die { unit, offset }))
            };
            let mut all = Vec::from_iter(self.main.clone().flat_map(of));
            all.sort_by_key(|&(address, _)| address);
            all
        });
        statics[..statics.partition_point(|it| it.0 <= address)].last().copied()
    }

    /// The C++ classes of this unqualified name, if `unit` is of C++, where a name means one class.
    pub(super) fn classes(&self, unit: usize, name: &[u8]) -> &[Die] {
        if !self.outline(unit).is_cpp {
            return &[];
        }
        let classes = self.classes.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for unit in 0..self.slots.len() {
                for &(name, offset) in &self.outline(unit).classes {
                    all.entry(name).or_default().push(Die { unit, offset });
                }
            }
            all
        });
        classes.get(name).map_or(&[], Vec::as_slice)
    }
}

//! What one pass over a unit finds: its functions, its static variables and how its names nest.

use std::ops::Range;

use gimli::{Abbreviation, AttributeValue, DwAt, DwTag, Operation, RangeIter, UnitOffset, UnitRef};

use crate::dwarf::Reader;

type Entry<'b> = gimli::DebuggingInformationEntry<Reader<'b>>;

/// No function or unit lies in more pieces. Entries may share a list, so its length needs a bound.
const MAX_RANGES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Outline<'b> {
    /// In order of address.
    functions: Vec<(Range<u64>, UnitOffset)>,
    /// In order of the first.
    parents: Vec<(UnitOffset, UnitOffset)>,
    pub(super) statics: Vec<(u64, UnitOffset)>,
    /// The definitions of a C++ unit's classes.
    pub(super) classes: Vec<(&'b [u8], UnitOffset)>,
    pub(super) is_cpp: bool,
}

impl<'b> Outline<'b> {
    pub(super) fn of(unit: UnitRef<'_, Reader<'b>>) -> Self {
        let mut outline = Self::default();
        // What comes before any damage is kept.
        _ = outline.read(unit);
        outline.functions.sort_unstable_by_key(|(range, offset)| (range.start, *offset));
        outline
    }

    fn read(&mut self, unit: UnitRef<'_, Reader<'b>>) -> gimli::Result<()> {
        let (mut entries, mut entry) = (unit.entries_raw(None)?, Entry::null());
        entries.read_entry(&mut entry)?;
        self.is_cpp = is_cpp(&entry);
        let mut scopes = Vec::new();
        while !entries.is_empty() {
            let (offset, depth, mut start) =
                (entries.next_offset(), entries.next_depth(), entries.clone());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            while scopes.pop_if(|&mut (open, _)| open >= depth).is_some() {}
            let tag = abbreviation.tag();
            if is_scope(tag) {
                self.parents.extend(scopes.last().map(|&(_, parent)| (offset, parent)));
                scopes.push((depth, offset));
            }
            if self.is_wanted(abbreviation) {
                start.read_entry(&mut entry)?;
                self.add(unit, &entry);
            }
        }
        Ok(())
    }

    fn is_wanted(&self, abbreviation: &Abbreviation) -> bool {
        let has = |name: DwAt| abbreviation.attributes().iter().any(|it| it.name() == name);
        match abbreviation.tag() {
            gimli::DW_TAG_subprogram => has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges),
            gimli::DW_TAG_variable => has(gimli::DW_AT_location),
            tag => self.is_cpp && is_record(tag) && has(gimli::DW_AT_byte_size),
        }
    }

    fn add(&mut self, unit: UnitRef<'_, Reader<'b>>, entry: &Entry<'b>) -> Option<()> {
        let offset = entry.offset();
        match entry.tag() {
            gimli::DW_TAG_subprogram => {
                let room = MAX_RANGES.saturating_sub(self.functions.len());
                let ranges = live(unit.die_ranges(entry).ok()?).take(room);
                self.functions.extend(ranges.map(|range| (range, offset)));
            }
            gimli::DW_TAG_variable => self.statics.push((static_address(unit, entry)?, offset)),
            _ => {
                let name = unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?;
                self.classes.push((name.slice(), offset));
            }
        }
        Some(())
    }

    pub(super) fn function(&self, address: u64) -> Option<UnitOffset> {
        let after = self.functions.partition_point(|(range, _)| range.start <= address);
        let (range, offset) = self.functions[..after].last()?;
        range.contains(&address).then_some(*offset)
    }

    pub(super) fn parent(&self, offset: UnitOffset) -> Option<UnitOffset> {
        Some(self.parents[self.parents.binary_search_by_key(&offset, |it| it.0).ok()?].1)
    }
}

/// The ranges up to any damage, but for those at 0, where linkers put the code that they dropped.
pub(super) fn live(mut ranges: RangeIter<Reader<'_>>) -> impl Iterator<Item = Range<u64>> {
    let all = std::iter::from_fn(move || RangeIter::next(&mut ranges).ok()?).take(MAX_RANGES);
    all.map(|it| it.begin..it.end).filter(|it| it.start != 0 && !it.is_empty())
}

pub(super) fn is_record(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

fn is_scope(tag: DwTag) -> bool {
    is_record(tag)
        || matches!(
            tag,
            gimli::DW_TAG_namespace | gimli::DW_TAG_enumeration_type | gimli::DW_TAG_typedef
        )
}

fn is_cpp(root: &Entry<'_>) -> bool {
    let Some(AttributeValue::Language(language)) = root.attr_value(gimli::DW_AT_language) else {
        return false;
    };
    language.static_string().is_some_and(|name| name.starts_with("DW_LANG_C_plus_plus"))
}

fn static_address(unit: UnitRef<'_, Reader<'_>>, entry: &Entry<'_>) -> Option<u64> {
    let expression = entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
    let mut operations = expression.operations(unit.encoding()).map(Result::ok);
    let address = match operations.next()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    // LLVM merges globals on arm64, and counts each from the start of them all.
    let offset = match (operations.next(), operations.next()) {
        (None, _) => 0,
        (Some(Some(Operation::PlusConstant { value })), None) => value,
        _ => return None,
    };
    address.checked_add(offset).filter(|_| address != 0)
}

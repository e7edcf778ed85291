//! Types as DWARF describes them, each read once and only as deep as it is needed.

use std::{collections::HashMap, sync::Arc};

use gimli::{AttributeValue, DwAt, Operation};

use super::{
    outline::is_record,
    units::{Die, Entry, Units},
};

/// How many typedefs, qualifiers, arrays, pointers or namespaces in a row are followed.
const MAX_DEPTH: usize = 32;
/// How many classes of one unqualified name are tried for a declaration.
const MAX_NAMESAKES: usize = 4096;

/// A type, without its typedefs and qualifiers. Only the [`Types`](crate::Types) that gave it know it.
///
/// Each unit has its own copy of a type, so compare them with [`Types::is_same`](crate::Types::is_same).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(u32);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Scalar,
    Pointer(Option<Die>),
    /// Of any number of dimensions.
    Array(Type),
    /// A struct, class, union or enum with data.
    Record,
}

pub(super) struct Member<'b> {
    /// A base class and an anonymous union have none.
    pub(super) name: Option<&'b [u8]>,
    pub(super) offset: u64,
    /// A flexible array has none.
    pub(super) size: Option<u64>,
    pub(super) ty: Type,
    pub(super) is_bit_field: bool,
}

struct Node<'b> {
    die: Die,
    /// The typedef that names it, if it has no name of its own.
    alias: Option<Die>,
    kind: Kind,
    size: Option<u64>,
    name: Option<Arc<str>>,
    members: Option<Arc<[Member<'b>]>>,
}

pub(super) struct Layouts<'b> {
    pub(super) units: Units<'b>,
    nodes: Vec<Node<'b>>,
    by_die: HashMap<Die, Option<Type>>,
}

impl<'b> Layouts<'b> {
    pub(super) fn new(units: Units<'b>) -> Self {
        Self { units, nodes: Vec::new(), by_die: HashMap::new() }
    }

    pub(super) fn kind(&self, ty: Type) -> Kind {
        self.nodes[ty.0 as usize].kind
    }

    pub(super) fn size(&self, ty: Type) -> Option<u64> {
        self.nodes[ty.0 as usize].size
    }

    /// There is none for `void`, a function, or a type that is only declared.
    pub(super) fn get(&mut self, die: Die) -> Option<Type> {
        self.nested(die, None, 0)
    }

    fn nested(&mut self, die: Die, alias: Option<Die>, depth: usize) -> Option<Type> {
        if let Some(&known) = self.by_die.get(&die) {
            return known;
        }
        let ty = if depth < MAX_DEPTH { self.read(die, alias, depth + 1) } else { None };
        self.by_die.insert(die, ty);
        ty
    }

    fn read(&mut self, die: Die, alias: Option<Die>, depth: usize) -> Option<Type> {
        let entry = self.units.entry(die)?;
        if let Some(definition) = self.units.reference(die.unit, &entry, gimli::DW_AT_signature) {
            return self.nested(definition, alias, depth);
        }
        let inner = self.units.reference(die.unit, &entry, gimli::DW_AT_type);
        let mut size = number(&entry, gimli::DW_AT_byte_size);
        let kind = match entry.tag() {
            gimli::DW_TAG_typedef => return self.nested(inner?, Some(die), depth),
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => return self.nested(inner?, alias, depth),
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                size = size.or(Some(self.units.unit(die.unit)?.address_size().into()));
                Kind::Pointer(inner)
            }
            gimli::DW_TAG_array_type => {
                let element = self.nested(inner?, None, depth)?;
                let each = self.size(element)?;
                size = self.length(die).and_then(|length| length.checked_mul(each));
                Kind::Array(element)
            }
            tag if is_record(tag) && size.is_none() => {
                return self.nested(self.definition(die, &entry)?, alias, depth);
            }
            tag if is_record(tag) => Kind::Record,
            _ if size.is_some() => Kind::Scalar,
            _ => return None,
        };
        let ty = Type(self.nodes.len().try_into().ok()?);
        let alias = alias.filter(|_| !entry.has_attr(gimli::DW_AT_name));
        self.nodes.push(Node { die, alias, kind, size, name: None, members: None });
        Some(ty)
    }

    /// C++ compilers describe a class only in the unit that has its vtable or its constructor.
    fn definition(&self, declaration: Die, entry: &Entry<'b>) -> Option<Die> {
        let name = self.units.name(declaration.unit, entry)?;
        let wanted = self.qualified(declaration);
        let mut namesakes = self.units.classes(declaration.unit, name).iter().take(MAX_NAMESAKES);
        namesakes.find(|&&die| self.qualified(die) == wanted).copied()
    }

    /// How many elements an array has, over all its dimensions.
    fn length(&self, array: Die) -> Option<u64> {
        let dimensions = self.units.children(array);
        dimensions.first()?;
        dimensions.iter().try_fold(1u64, |length, dimension| {
            let by_bounds = || {
                let lower = number(dimension, gimli::DW_AT_lower_bound).unwrap_or(0);
                number(dimension, gimli::DW_AT_upper_bound)?.checked_sub(lower)?.checked_add(1)
            };
            length.checked_mul(number(dimension, gimli::DW_AT_count).or_else(by_bounds)?)
        })
    }

    /// A record's data members and base classes, and the variants of a Rust enum.
    pub(super) fn members(&mut self, record: Type) -> Arc<[Member<'b>]> {
        let Node { die, members, .. } = &self.nodes[record.0 as usize];
        if let Some(members) = members {
            return members.clone();
        }
        let (die, mut entries) = (*die, Vec::new());
        let children =
            |entry: &Entry<'b>| self.units.children(Die { offset: entry.offset(), ..die });
        for entry in self.units.children(die) {
            if entry.tag() == gimli::DW_TAG_variant_part {
                entries.extend(children(&entry).iter().flat_map(children));
            } else {
                entries.push(entry);
            }
        }
        let mut members = Vec::from_iter(entries.iter().filter_map(|it| self.member(die.unit, it)));
        // In GNU C, a last array of no elements is a flexible one.
        if let [_, .., last] = &mut members[..]
            && last.size == Some(0)
            && matches!(self.kind(last.ty), Kind::Array(_))
        {
            last.size = None;
        }
        self.nodes[record.0 as usize].members.insert(members.into()).clone()
    }

    fn member(&mut self, unit: usize, entry: &Entry<'b>) -> Option<Member<'b>> {
        let is_data = matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
        if !is_data || entry.has_attr(gimli::DW_AT_declaration) {
            return None;
        }
        let ty = self.get(self.units.reference(unit, entry, gimli::DW_AT_type)?)?;
        let (name, offset) = (self.units.name(unit, entry), self.member_offset(unit, entry)?);
        let Some(bits) = number(entry, gimli::DW_AT_bit_size) else {
            return Some(Member { name, offset, size: self.size(ty), ty, is_bit_field: false });
        };
        // Before DWARF 4, a bit field was placed by the word that holds it.
        let (offset, size) = match number(entry, gimli::DW_AT_data_bit_offset) {
            Some(first) => (first / 8, (first % 8).checked_add(bits)?.div_ceil(8)),
            None => (offset, self.size(ty)?),
        };
        Some(Member { name, offset, size: Some(size), ty, is_bit_field: true })
    }

    /// There is none for a virtual base class, whose place differs from object to object.
    fn member_offset(&self, unit: usize, entry: &Entry<'b>) -> Option<u64> {
        match entry.attr_value(gimli::DW_AT_data_member_location) {
            None => Some(0),
            Some(AttributeValue::Exprloc(expression)) => {
                let mut operations = expression.operations(self.units.unit(unit)?.encoding());
                let Operation::PlusConstant { value } = operations.next().ok()?? else {
                    return None;
                };
                (operations.next() == Ok(None)).then_some(value)
            }
            Some(constant) => constant.udata_value(),
        }
    }

    pub(super) fn name(&mut self, ty: Type) -> Arc<str> {
        let Node { die, alias, name, .. } = &self.nodes[ty.0 as usize];
        if let Some(name) = name {
            return name.clone();
        }
        let name = self.spelling(alias.unwrap_or(*die));
        self.nodes[ty.0 as usize].name.insert(name.into()).clone()
    }

    /// The name of the first type with one, and the pointers and arrays that lead to it.
    fn spelling(&self, mut die: Die) -> String {
        let mut suffix = String::new();
        for _ in 0..MAX_DEPTH {
            let Some(entry) = self.units.entry(die) else { break };
            match entry.tag() {
                tag if entry.has_attr(gimli::DW_AT_name) || is_record(tag) => break,
                gimli::DW_TAG_enumeration_type => break,
                gimli::DW_TAG_subroutine_type => return format!("(function){suffix}"),
                gimli::DW_TAG_pointer_type => suffix.insert(0, '*'),
                gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                    suffix.insert(0, '&');
                }
                gimli::DW_TAG_array_type => suffix.insert_str(0, "[]"),
                _ => {}
            }
            match self.units.reference(die.unit, &entry, gimli::DW_AT_type) {
                Some(inner) => die = inner,
                None => return format!("void{suffix}"),
            }
        }
        self.qualified(die) + &suffix
    }

    fn qualified(&self, die: Die) -> String {
        let declared = |die: Die| {
            let entry = self.units.entry(die)?;
            Some(self.units.reference(die.unit, &entry, gimli::DW_AT_specification).unwrap_or(die))
        };
        let name = |die: Die| {
            let name = self.units.entry(die).and_then(|entry| self.units.name(die.unit, &entry));
            String::from_utf8_lossy(name.unwrap_or(b"(anonymous)"))
        };
        let scopes = std::iter::successors(Some(die), |&die| self.units.parent(declared(die)?));
        let mut names = Vec::from_iter(scopes.take(MAX_DEPTH).map(name));
        names.reverse();
        names.join("::")
    }
}

fn number(entry: &Entry<'_>, name: DwAt) -> Option<u64> {
    entry.attr(name)?.udata_value()
}

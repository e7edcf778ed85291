//! From an offset in a type to the member that lies there.

use super::layout::{Kind, Layouts, Member, Type};
use super::units::Die;

/// How deep members may nest, and how many are tried. Damaged types may hold themselves.
const MAX_DEPTH: usize = 64;
const MAX_TRIES: usize = 1 << 16;

/// A member of a type, however deeply nested, from [`Types::field`](crate::Types::field).
///
/// All elements of an array give the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub(super) ty: Type,
    /// The byte that was asked for, in the first element of any array.
    byte: u64,
    offset: u64,
    size: Option<u64>,
    pub(super) pointee: Option<Die>,
    pub(super) is_slice: bool,
}

impl Field {
    /// The outermost type, or for an array that of its elements.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// Where the member starts in that type, in the first element of any array.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The member's size in bytes. A flexible array has none.
    pub fn size(&self) -> Option<u64> {
        self.size
    }
}

#[derive(Clone, Copy)]
enum Label<'b> {
    Member(Option<&'b [u8]>),
    Element,
    /// One of the members of a union, or of the bit fields, that share this byte of a record.
    Either(Type, u64),
}

#[derive(Clone, Copy)]
struct Step<'b> {
    label: Label<'b>,
    /// From the start of the step before.
    offset: u64,
    size: Option<u64>,
}

/// Where a way down ends: how far into its last step, and in what, unless that is several things.
#[derive(Clone, Copy)]
struct End(u64, Option<Type>);

/// A way down through a type. It is kept to be used again.
#[derive(Default)]
pub(super) struct Path<'b> {
    steps: Vec<Step<'b>>,
    tries: usize,
}

impl<'b> Path<'b> {
    pub(super) fn field(
        &mut self,
        layouts: &mut Layouts<'b>,
        mut ty: Type,
        offset: u64,
        stride: u64,
    ) -> Option<Field> {
        self.steps.clear();
        self.tries = 0;
        let End(within, leaf) = self.descend(layouts, ty, offset, stride)?;
        if self.tries > MAX_TRIES {
            return None;
        }
        while let Kind::Array(element) = layouts.kind(ty) {
            ty = element;
            self.steps.remove(0);
        }
        let byte = self.offset() + within;
        let pointee = match leaf.map(|leaf| layouts.kind(leaf)) {
            Some(Kind::Pointer(pointee)) if within == 0 => pointee,
            _ => None,
        };
        // That is what rustc calls a slice's pointer.
        let is_slice =
            matches!(self.steps.last().map(|it| it.label), Some(Label::Member(Some(b"data_ptr"))));
        self.trim();
        let size = self.steps.last().map_or(layouts.size(ty), |last| last.size);
        Some(Field { ty, byte, offset: self.offset(), size, pointee, is_slice })
    }

    fn offset(&self) -> u64 {
        self.steps.iter().map(|step| step.offset).sum()
    }

    /// Drops the last steps if they tell nothing more, as those into an atomic's wrappers do.
    fn trim(&mut self) {
        while let [before @ .., last] = &self.steps[..] {
            let is_named = |step: &Step<'_>| matches!(step.label, Label::Member(Some(_)));
            let fills_parent = before
                .iter()
                .rev()
                .take_while(|it| it.size == last.size)
                .any(|it| is_named(it) || matches!(it.label, Label::Element));
            if !fills_parent && !matches!(last.label, Label::Element | Label::Member(None)) {
                break;
            }
            self.steps.pop();
        }
    }

    fn descend(
        &mut self,
        layouts: &mut Layouts<'b>,
        ty: Type,
        offset: u64,
        stride: u64,
    ) -> Option<End> {
        self.tries += 1;
        if self.steps.len() == MAX_DEPTH || self.tries > MAX_TRIES {
            return None;
        }
        // An array of no elements is a flexible one, or else its record has not led here.
        let size = layouts.size(ty).filter(|&size| size > 0);
        match layouts.kind(ty) {
            Kind::Scalar | Kind::Pointer(_) => {
                (stride == 0 && offset < size?).then_some(End(offset, Some(ty)))
            }
            Kind::Record => self.enter_record(layouts, ty, offset, stride),
            Kind::Array(element) => {
                let each = layouts.size(element).filter(|&each| each > 0)?;
                // `b[i - 1]` has its constant part at the end of whatever comes before `b`.
                let is_inside = |size: u64| match stride {
                    0 => offset < size,
                    _ => offset < size.div_ceil(2) && stride < size - offset,
                };
                if !size.is_none_or(is_inside) {
                    return None;
                }
                self.steps.push(Step { label: Label::Element, offset: 0, size: Some(each) });
                let stride = if stride.is_multiple_of(each) { 0 } else { stride };
                self.descend(layouts, element, offset % each, stride)
            }
        }
    }

    fn enter_record(
        &mut self,
        layouts: &mut Layouts<'b>,
        record: Type,
        offset: u64,
        stride: u64,
    ) -> Option<End> {
        let (members, depth) = (layouts.members(record), self.steps.len());
        self.tries += members.len() / 16;
        let candidates = members.iter().filter(|it| may_hold(it, offset));
        if let (Some(only), None) = (candidates.clone().next(), candidates.clone().nth(1)) {
            return self.enter_member(layouts, only, offset, stride);
        }
        let (mut found, mut count, mut spanning) = (None, 0, 0);
        for member in candidates {
            spanning += 1;
            if self.enter_member(layouts, member, offset, 0).is_some() {
                count += 1;
                found = found.filter(|it: &&Member<'_>| it.size >= member.size).or(Some(member));
            }
            self.steps.truncate(depth);
        }
        match found {
            Some(member) if count == 1 => self.enter_member(layouts, member, offset, stride),
            _ if stride != 0 => None,
            Some(widest) => {
                let label = Label::Either(record, offset);
                self.steps.push(Step { label, offset: widest.offset, size: widest.size });
                Some(End(offset - widest.offset, None))
            }
            // An enum's tag lies in the bytes of its variants, but in none of their members.
            None => (spanning > 1).then_some(End(offset, None)),
        }
    }

    fn enter_member(
        &mut self,
        layouts: &mut Layouts<'b>,
        member: &Member<'b>,
        offset: u64,
        stride: u64,
    ) -> Option<End> {
        let Member { name, offset: start, size, ty, is_bit_field } = *member;
        self.steps.push(Step { label: Label::Member(name), offset: start, size });
        if is_bit_field {
            return (stride == 0).then_some(End(offset - start, None));
        }
        self.descend(layouts, ty, offset - start, stride)
    }

    /// Such as `slots[].key`.
    pub(super) fn name(&mut self, layouts: &mut Layouts<'b>, field: Field) -> Option<String> {
        self.field(layouts, field.ty, field.byte, 0)?;
        let mut name = Vec::new();
        for step in &self.steps {
            let part = match step.label {
                Label::Element => {
                    name.extend(b"[]");
                    continue;
                }
                Label::Member(None) => continue,
                Label::Member(Some(part)) => part.to_vec(),
                Label::Either(record, offset) => {
                    let members = layouts.members(record);
                    let there = members.iter().filter(|it| may_hold(it, offset)).take(MAX_DEPTH);
                    Vec::from_iter(there.map(|it| it.name.unwrap_or(b"(anonymous)"))).join(&b'|')
                }
            };
            name.extend((!name.is_empty()).then_some(b'.'));
            name.extend(part);
        }
        (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into())
    }
}

fn may_hold(member: &Member<'_>, offset: u64) -> bool {
    let distance = offset.checked_sub(member.offset);
    distance.is_some_and(|distance| member.size.is_none_or(|size| distance < size))
}

pub(super) fn is_same(layouts: &mut Layouts<'_>, one: Type, other: Type) -> bool {
    one == other
        || layouts.size(one) == layouts.size(other) && layouts.name(one) == layouts.name(other)
}

pub(super) fn holds(layouts: &mut Layouts<'_>, outer: Type, offset: u64, inner: Type) -> bool {
    let mut pending = vec![(outer, offset)];
    for _ in 0..MAX_DEPTH * MAX_DEPTH {
        let Some((ty, offset)) = pending.pop() else { break };
        if offset == 0 && is_same(layouts, ty, inner) {
            return true;
        }
        match layouts.kind(ty) {
            Kind::Array(element) => {
                let within = layouts.size(element).and_then(|each| offset.checked_rem(each));
                pending.extend(within.map(|within| (element, within)));
            }
            Kind::Record => {
                let members = layouts.members(ty);
                let there = members.iter().filter(|it| may_hold(it, offset)).take(MAX_DEPTH);
                pending.extend(there.map(|it| (it.ty, offset - it.offset)));
            }
            Kind::Scalar | Kind::Pointer(_) => {}
        }
    }
    false
}

/// Whether a type ends in a flexible array, so that no array is made of it.
pub(super) fn is_flexible(layouts: &mut Layouts<'_>, ty: Type) -> bool {
    let is_record = matches!(layouts.kind(ty), Kind::Record);
    is_record && layouts.members(ty).last().is_some_and(|last| last.size.is_none())
}

//! Types and variables, from DWARF.

mod field;
mod layout;
mod outline;
mod units;
mod variables;

use std::{fmt, sync::Arc};

pub use self::{
    field::Field,
    layout::Type,
    variables::{FrameBase, Function, Storage, Variable},
};
use self::{
    field::Path,
    layout::{Kind, Layouts},
    units::Units,
};
use crate::{LinkAddress, dwarf::Sources};

/// A reader of one binary's types and variables, from [`Binary::types`](crate::Binary::types).
///
/// It reads a unit when that is first needed, and keeps what it has read. Whatever is damaged is
/// unknown.
///
/// ```no_run
/// use hwtrace_symbols::{Binary, LinkAddress};
///
/// /// Such as `stats.hits`.
/// fn member_at(binary: &Binary, address: LinkAddress) -> Option<String> {
///     let mut types = binary.types()?;
///     let (ty, offset) = types.static_at(address)?;
///     let field = types.field(ty, offset, 0)?;
///     Some(format!("{}.{}", types.name(field.ty()), types.path(field)?))
/// }
/// ```
///
/// # Panics
///
/// Its methods may, if given a [`Type`] or a [`Field`] of another reader.
pub struct Types<'b> {
    layouts: Layouts<'b>,
    path: Path<'b>,
    /// The last static variable that was asked for, since neighbours tend to follow.
    recent: Option<(u64, u64, Type)>,
}

impl<'b> Types<'b> {
    pub(crate) fn new(sources: &'b Sources) -> Self {
        Self { layouts: Layouts::new(Units::new(sources)), path: Path::default(), recent: None }
    }

    /// The type of the static variable that holds an address, and the offset in that.
    ///
    /// The first call goes through all units.
    pub fn static_at(&mut self, LinkAddress(address): LinkAddress) -> Option<(Type, u64)> {
        let offset_in = |(start, size, ty): (u64, u64, Type)| {
            Some((ty, address.checked_sub(start).filter(|&offset| offset < size)?))
        };
        if let Some(found) = self.recent.and_then(offset_in) {
            return Some(found);
        }
        let (start, variable) = self.layouts.units.static_before(address)?;
        let ty = self.layouts.get(self.layouts.units.type_of(variable)?)?;
        offset_in(*self.recent.insert((start, self.size(ty)?, ty)))
    }

    /// The function whose code holds an address. It is read anew on each call.
    pub fn function(&mut self, address: LinkAddress) -> Option<Function> {
        let die = self.layouts.units.function(address.0)?;
        variables::function(&mut self.layouts, die)
    }

    /// The member that holds the byte at `offset` plus some unknown multiple of `stride`.
    ///
    /// With a stride of 0 the byte is known. With any other, `offset` must lie in the first half of
    /// an array whose elements the stride steps over. There is none in padding or past the end.
    pub fn field(&mut self, ty: Type, offset: u64, stride: u64) -> Option<Field> {
        self.path.field(&mut self.layouts, ty, offset, stride)
    }

    /// The way from a field's type to it, such as `slots[].key`. A scalar has none.
    ///
    /// Members that share the byte are all given, as in `inline|heap`. The way ends at a member
    /// that holds nothing but one other, such as an atomic.
    pub fn path(&mut self, field: Field) -> Option<String> {
        self.path.name(&mut self.layouts, field)
    }

    /// If the field's byte starts a pointer: what that points to, and whether it is a Rust slice.
    pub fn pointee(&mut self, field: Field) -> Option<(Type, bool)> {
        Some((self.layouts.get(field.pointee?)?, field.is_slice))
    }

    /// A type's name, with its namespaces and without `struct` or `class`.
    pub fn name(&mut self, ty: Type) -> Arc<str> {
        self.layouts.name(ty)
    }

    /// Its size in bytes, unless it is an array of unknown length.
    pub fn size(&self, ty: Type) -> Option<u64> {
        self.layouts.size(ty)
    }

    /// Whether it is a number, a pointer or the like, and so has neither members nor elements.
    pub fn is_scalar(&self, ty: Type) -> bool {
        matches!(self.layouts.kind(ty), Kind::Scalar | Kind::Pointer(_))
    }

    /// Whether its last member is an array that reaches past its size.
    pub fn is_flexible(&mut self, ty: Type) -> bool {
        field::is_flexible(&mut self.layouts, ty)
    }

    /// Whether two types have one name and size.
    pub fn is_same(&mut self, one: Type, other: Type) -> bool {
        field::is_same(&mut self.layouts, one, other)
    }

    /// Whether an `inner` starts at this offset in `outer`, or is `outer` itself.
    pub fn holds(&mut self, outer: Type, offset: u64, inner: Type) -> bool {
        field::holds(&mut self.layouts, outer, offset, inner)
    }
}

impl fmt::Debug for Types<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Types").finish_non_exhaustive()
    }
}

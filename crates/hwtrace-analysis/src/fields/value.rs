//! What is known of a register: where it counts from, and by how much.

use hwtrace::symbols::{Field, Type, Types};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// Zero, so that the value is a number or a link address.
    Zero,
    /// The canonical frame address for 0, or else the result of that instruction's realignment.
    Frame(u32),
    /// A register of the frame, in code that no known branch leads to. Another way in may tell.
    Unreached,
    /// The start of an object.
    Object(Type),
    /// The start of some element of an array.
    Element(Type),
}

/// `origin + offset + n * stride`, for an unknown `n`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Value {
    pub(super) origin: Origin,
    pub(super) offset: i64,
    pub(super) stride: u64,
}

impl Value {
    pub(super) const UNKNOWN: Self = Self::multiple_of(1);

    pub(super) const fn multiple_of(stride: u64) -> Self {
        Self { origin: Origin::Zero, offset: 0, stride }
    }

    pub(super) fn exact(origin: Origin, offset: i64) -> Self {
        Self { origin, offset, stride: 0 }
    }

    /// The value of a field, if that is a pointer.
    pub(super) fn held_in(types: &mut Types<'_>, field: Field) -> Option<Self> {
        let (ty, is_slice) = types.pointee(field)?;
        let is_array = is_slice || types.is_scalar(ty);
        Some(Self::exact(if is_array { Origin::Element(ty) } else { Origin::Object(ty) }, 0))
    }

    pub(super) fn ty(self) -> Option<Type> {
        match self.origin {
            Origin::Object(ty) | Origin::Element(ty) => Some(ty),
            _ => None,
        }
    }

    pub(super) fn is_frame(self) -> bool {
        matches!(self.origin, Origin::Frame(_))
    }

    pub(super) fn as_number(self) -> Self {
        if self.origin == Origin::Zero { self } else { Self::UNKNOWN }
    }

    pub(super) fn moved(self, distance: i64) -> Self {
        Self { offset: self.offset.wrapping_add(distance), ..self }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        let origin = match (self.origin, other.origin) {
            (origin, Origin::Zero) | (Origin::Zero, origin) => origin,
            _ => return Self::UNKNOWN,
        };
        Self { origin, stride: gcd(self.stride, other.stride), ..self.moved(other.offset) }
    }

    pub(super) fn times(self, factor: i64) -> Self {
        if factor == 1 {
            return self;
        }
        let Self { origin, offset, stride } = self.as_number();
        match (offset.checked_mul(factor), stride.checked_mul(factor.unsigned_abs())) {
            (Some(offset), Some(stride)) => Self { origin, offset, stride },
            _ => Self::UNKNOWN,
        }
    }

    /// Where it points in its type, if it is not past either end.
    fn within(self, types: &Types<'_>) -> Option<u64> {
        let size = types.size(self.ty()?)?;
        match self.origin {
            Origin::Element(_) => {
                self.offset.checked_rem_euclid(size.try_into().ok()?)?.try_into().ok()
            }
            _ => u64::try_from(self.offset).ok().filter(|&offset| offset < size),
        }
    }

    pub(super) fn is_within(self, types: &Types<'_>) -> bool {
        self.within(types).is_some()
    }

    /// The member that an access of this many bytes starts in.
    ///
    /// What lies past an object may be the next of an array, but also the payload after a header or
    /// the rest of a subclass. So it has no name, unless the array is known.
    pub(super) fn field(self, types: &mut Types<'_>, width: u64) -> Option<Field> {
        let ty = self.ty()?;
        let Some(size) = types.size(ty).filter(|_| !types.is_flexible(ty)) else {
            return types.field(ty, self.offset.try_into().ok()?, self.stride);
        };
        let offset = self.within(types)?;
        let stride = if self.stride.is_multiple_of(size) { 0 } else { self.stride };
        let fits = if types.is_scalar(ty) { width == size } else { stride == 0 || stride >= width };
        if fits { types.field(ty, offset, stride) } else { None }
    }

    /// Whether the other points into the same object, and so says nothing more.
    pub(super) fn covers(self, other: Self, types: &mut Types<'_>) -> bool {
        let (Some(outer), Some(offset), Some(inner)) = (self.ty(), self.within(types), other.ty())
        else {
            return false;
        };
        let Some(inside) = other.within(types) else { return true };
        if types.is_scalar(inner) && !types.is_scalar(outer) {
            return true;
        }
        offset.checked_sub(inside).is_some_and(|start| types.holds(outer, start, inner))
    }

    /// What holds for both. Repeating this comes to an end, as the strides only shrink.
    pub(super) fn meet(self, other: Self, types: &mut Types<'_>) -> Self {
        if self == other {
            return self;
        }
        let distance = self.offset.abs_diff(other.offset);
        let stride = gcd(gcd(self.stride, other.stride), distance);
        match (self.origin, other.origin) {
            (Origin::Unreached, Origin::Unreached) | (Origin::Frame(_), Origin::Unreached) => self,
            (Origin::Unreached, Origin::Frame(_)) => other,
            (Origin::Zero, Origin::Zero) => {
                let is_nearer = other.offset.unsigned_abs() < self.offset.unsigned_abs();
                let moves = other.offset == 0 || is_nearer && stride != self.stride;
                Self { stride, ..if moves { other } else { self } }
            }
            // Nothing is loaded through a null pointer.
            (Origin::Object(_) | Origin::Element(_), _) if other == Self::multiple_of(0) => self,
            (_, Origin::Object(_) | Origin::Element(_)) if self == Self::multiple_of(0) => other,
            _ => self.meet_pointers(other, stride, types).unwrap_or(Self::UNKNOWN),
        }
    }

    fn meet_pointers(self, other: Self, stride: u64, types: &mut Types<'_>) -> Option<Self> {
        let (ty, other_ty) = self.ty().zip(other.ty())?;
        if !types.is_same(ty, other_ty) {
            return None;
        }
        let (size, distance) = (types.size(ty)?, self.offset.abs_diff(other.offset));
        if distance == 0 {
            return Some(Self { stride, ..self });
        }
        // It walks an array of its type, or else an array that is a member.
        if distance.is_multiple_of(size) && !types.is_flexible(ty) {
            let is_known = self.is_within(types) || other.is_within(types);
            return is_known.then_some(Self { origin: Origin::Element(ty), stride, ..self });
        }
        let [one, other] = [self, other].map(|it| Self { stride, ..it }.field(types, 1));
        (one? == other?).then_some(Self { stride, ..self })
    }
}

fn gcd(mut one: u64, mut other: u64) -> u64 {
    while other != 0 {
        (one, other) = (other, one % other);
    }
    one
}

//! Sets of flags. Those of `bitflags` would make its traits and iterators part of our interface.

use core::fmt;

/// Defines newtypes over words of flags. Bits that have no name are kept.
macro_rules! flag_sets {
    ($($(#[$doc:meta])* $type:ident($int:ty) {
        $($(#[$flag_doc:meta])* $name:ident = $bit:literal,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $type($int);

        impl $type {
            $($(#[$flag_doc])* pub const $name: Self = Self(1 << $bit);)*

            /// The set that has no flags.
            pub const fn empty() -> Self {
                Self(0)
            }

            /// The set that has these bits, even those with no name.
            pub const fn from_bits_retain(bits: $int) -> Self {
                Self(bits)
            }

            /// The word as the kernel has it.
            pub const fn bits(self) -> $int {
                self.0
            }

            /// Whether it has no flags.
            pub const fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// Whether it has all of these.
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether it has any of these.
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// The flags of both. This is `|`, for constants.
            #[must_use]
            pub const fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// Adds these flags.
            pub const fn insert(&mut self, other: Self) {
                self.0 |= other.0;
            }

            /// Takes these flags away.
            pub const fn remove(&mut self, other: Self) {
                self.0 &= !other.0;
            }

            /// Adds these flags, or takes them away.
            pub const fn set(&mut self, other: Self, is_set: bool) {
                if is_set { self.insert(other) } else { self.remove(other) }
            }
        }

        flag_sets!(@operator $type, BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b);
        flag_sets!(@operator $type, BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b);
        flag_sets!(@operator $type, Sub sub, SubAssign sub_assign, |a, b| a & !b);

        impl core::ops::Not for $type {
            type Output = Self;

            #[inline]
            fn not(self) -> Self {
                Self(!self.0)
            }
        }

        impl core::fmt::LowerHex for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl core::fmt::Debug for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let names = [$((stringify!($name), $bit)),*];
                $crate::flag_set::describe(stringify!($type), self.0.into(), &names, f)
            }
        }
    )*};
    (@operator $type:ident, $trait:ident $method:ident, $assign:ident $assign_method:ident,
        |$a:ident, $b:ident| $result:expr
    ) => {
        impl core::ops::$trait for $type {
            type Output = Self;

            #[inline]
            fn $method(self, Self($b): Self) -> Self {
                let Self($a) = self;
                Self($result)
            }
        }

        impl core::ops::$assign for $type {
            #[inline]
            fn $assign_method(&mut self, other: Self) {
                *self = core::ops::$trait::$method(*self, other);
            }
        }
    };
}

pub(crate) use flag_sets;

/// Prints as `Misc(EXACT_IP | 0x2)`. A bit that has several names gets the first.
pub(crate) fn describe(
    set: &str,
    mut bits: u64,
    names: &[(&str, u32)],
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(f, "{set}(")?;
    let mut separator = "";
    for &(name, bit) in names {
        if bits >> bit & 1 != 0 {
            write!(f, "{separator}{name}")?;
            (bits, separator) = (bits & !(1 << bit), " | ");
        }
    }
    if bits != 0 || separator.is_empty() {
        write!(f, "{separator}{bits:#x}")?;
    }
    f.write_str(")")
}

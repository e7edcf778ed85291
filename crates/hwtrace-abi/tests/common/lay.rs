//! Bytes laid out by hand, in either order. The tests of `hwtrace-data` use this file too.

use hwtrace_abi::Endian;

pub(crate) const BOTH: [Endian; 2] = [Endian::Little, Endian::Big];

/// Joins numbers and byte strings, with no help from the code under test.
macro_rules! bytes {
    ($endian:expr; $($value:expr),* $(,)?) => {
        [$($crate::common::Lay::lay(&$value, $endian)),*].concat()
    };
}

pub(crate) trait Lay {
    fn lay(&self, endian: Endian) -> Vec<u8>;
}

impl Lay for u8 {
    fn lay(&self, _: Endian) -> Vec<u8> {
        vec![*self]
    }
}

macro_rules! numbers {
    ($($int:ty: $bytes:ident),*) => {$(
        impl Lay for $int {
            fn lay(&self, endian: Endian) -> Vec<u8> {
                endian.$bytes(*self).into()
            }
        }
    )*};
}

numbers!(u16: u16_bytes, u32: u32_bytes, u64: u64_bytes);

impl<T: Lay> Lay for [T] {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self.iter().flat_map(|item| item.lay(endian)).collect()
    }
}

impl<T: Lay, const N: usize> Lay for [T; N] {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self[..].lay(endian)
    }
}

impl<T: Lay> Lay for Vec<T> {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self[..].lay(endian)
    }
}

impl<T: Lay + ?Sized> Lay for &T {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        T::lay(self, endian)
    }
}

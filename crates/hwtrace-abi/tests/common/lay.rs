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

macro_rules! numbers {
    ($($int:ty),*) => {$(
        impl Lay for $int {
            fn lay(&self, endian: Endian) -> Vec<u8> {
                match endian {
                    Endian::Little => self.to_le_bytes().into(),
                    Endian::Big => self.to_be_bytes().into(),
                }
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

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

use alloc::vec::Vec;
use core::fmt;

use crate::{Endian, Error};

/// A cursor that reads numbers from borrowed bytes.
///
/// # Errors
///
/// Each read names its field. If too few bytes are left, it takes none, and gives that name in
/// [`Error::Cut`].
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

/// Appends numbers to a buffer.
#[derive(Debug)]
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    endian: Endian,
}

macro_rules! integer {
    ($int:ident, $read:ident, $bytes:ident) => {
        impl Reader<'_> {
            #[doc = concat!("Reads one `", stringify!($int), "`.")]
            #[inline]
            pub fn $int(&mut self, field: &'static str) -> Result<$int, Error> {
                let value = self.endian.$read(self.bytes).ok_or(Error::Cut(field))?;
                self.bytes = &self.bytes[size_of::<$int>()..];
                Ok(value)
            }
        }

        impl Encoder<'_> {
            #[doc = concat!("Appends one `", stringify!($int), "`.")]
            pub fn $int(&mut self, value: $int) -> &mut Self {
                self.bytes(&self.endian.$bytes(value))
            }
        }
    };
}

integer!(u16, read_u16, u16_bytes);
integer!(u32, read_u32, u32_bytes);
integer!(u64, read_u64, u64_bytes);

impl<'a> Reader<'a> {
    /// A cursor at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { bytes, endian }
    }

    /// The byte order in which it reads.
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    /// Reads one `u8`.
    #[inline]
    pub fn u8(&mut self, field: &'static str) -> Result<u8, Error> {
        self.bytes.split_off_first().copied().ok_or(Error::Cut(field))
    }

    /// Reads `length` bytes.
    #[inline]
    pub fn bytes(&mut self, length: u64, field: &'static str) -> Result<&'a [u8], Error> {
        let split = usize::try_from(length).ok().and_then(|at| self.bytes.split_at_checked(at));
        let (head, rest) = split.ok_or(Error::Cut(field))?;
        self.bytes = rest;
        Ok(head)
    }

    /// Reads `count` 64-bit words.
    #[inline]
    pub fn words(&mut self, count: u64, field: &'static str) -> Result<Words<'a>, Error> {
        Ok(Words::new(self.bytes(count.saturating_mul(8), field)?, self.endian))
    }

    /// Reads all that is left, as a string that ends at its first NUL if it has one.
    pub fn string(&mut self) -> &'a [u8] {
        let bytes = core::mem::take(&mut self.bytes);
        bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
    }
}

impl<'a> Encoder<'a> {
    /// An encoder that appends to `out`.
    pub fn new(out: &'a mut Vec<u8>, endian: Endian) -> Self {
        Self { out, endian }
    }

    /// The byte order in which it writes.
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// Appends one `u8`.
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    /// Appends bytes as they are.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    /// Appends exactly `length` bytes: as many of these as fit, and then zeros.
    pub fn padded(&mut self, bytes: &[u8], length: usize) -> &mut Self {
        let end = self.out.len() + length;
        self.bytes(bytes).out.resize(end, 0);
        self
    }

    /// Appends 64-bit words.
    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) -> &mut Self {
        words.into_iter().fold(self, Self::u64)
    }

    /// Appends a string with its NUL, padded to a multiple of 8 bytes.
    pub fn string(&mut self, string: &[u8]) -> &mut Self {
        self.padded(string, (string.len() + 1).next_multiple_of(8))
    }
}

/// An array of 64-bit words that lies in a record, perhaps unaligned or in the other byte order.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { words: bytes.as_chunks().0, endian }
    }

    /// The number of words.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|word| self.decode(word))
    }

    /// The words in order.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        let this = *self;
        self.words.iter().map(move |word| this.decode(word))
    }

    /// Groups of `size` words, without an incomplete last one.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    pub fn chunks(&self, size: usize) -> impl ExactSizeIterator<Item = Words<'a>> + use<'a> {
        let endian = self.endian;
        self.words.chunks_exact(size).map(move |words| Self { words, endian })
    }

    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }

    #[inline]
    fn decode(&self, word: &[u8; 8]) -> u64 {
        self.endian.read_u64(word).unwrap_or_default()
    }
}

impl Default for Words<'_> {
    fn default() -> Self {
        Self::new(&[], Endian::NATIVE)
    }
}

impl PartialEq for Words<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Words<'_> {}

impl fmt::Debug for Words<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

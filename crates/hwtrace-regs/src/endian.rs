use byteorder::{BigEndian, ByteOrder, LittleEndian};

/// The byte order of a recorded machine, which need not be this one's.
///
/// ```
/// use hwtrace_regs::Endian;
///
/// assert_eq!(Endian::Big.read_u16(&[0x12, 0x34, 0x56]), Some(0x1234));
/// assert_eq!(Endian::Big.read_u32(&[0x12, 0x34, 0x56]), None);
/// assert_eq!(Endian::Big.read_uint(&[0x12, 0x34, 0x56]), Some(0x12_3456));
/// assert_eq!(Endian::Big.read_uint(&[]), None);
/// assert_eq!(Endian::Little.u16_bytes(0x1234), [0x34, 0x12]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl Endian {
    /// The byte order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// The unsigned integer that fills `bytes`, if there are from one to eight.
    #[inline]
    pub fn read_uint(self, bytes: &[u8]) -> Option<u64> {
        if !(1..=8).contains(&bytes.len()) {
            return None;
        }
        Some(match self {
            Self::Little => LittleEndian::read_uint(bytes, bytes.len()),
            Self::Big => BigEndian::read_uint(bytes, bytes.len()),
        })
    }
}

macro_rules! integer {
    ($int:ident, $read:ident, $write:ident, $bytes:ident) => {
        impl Endian {
            #[doc = concat!("The `", stringify!($int), "` at the start of `bytes`, if there are enough.")]
            #[inline]
            pub fn $read(self, bytes: &[u8]) -> Option<$int> {
                let bytes = bytes.get(..size_of::<$int>())?;
                Some(match self {
                    Self::Little => LittleEndian::$read(bytes),
                    Self::Big => BigEndian::$read(bytes),
                })
            }

            #[doc = concat!("The bytes of a `", stringify!($int), "`.")]
            #[inline]
            pub fn $bytes(self, value: $int) -> [u8; size_of::<$int>()] {
                let mut bytes = [0; size_of::<$int>()];
                match self {
                    Self::Little => LittleEndian::$write(&mut bytes, value),
                    Self::Big => BigEndian::$write(&mut bytes, value),
                }
                bytes
            }
        }
    };
}

integer!(u16, read_u16, write_u16, u16_bytes);
integer!(u32, read_u32, write_u32, u32_bytes);
integer!(u64, read_u64, write_u64, u64_bytes);

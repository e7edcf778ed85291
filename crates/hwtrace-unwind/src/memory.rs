//! Bytes at addresses: the copy of a stack, and the parts of a module.

use alloc::sync::Arc;

use gimli::RunTimeEndian;
use hwtrace_regs::Width;

/// The byte order of the sampled machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// The byte order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    #[inline(always)]
    pub(crate) fn u32(self, bytes: &[u8]) -> Option<u32> {
        let bytes = *bytes.first_chunk()?;
        Some(if self == Self::Big { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    #[inline(always)]
    fn u64(self, bytes: &[u8]) -> Option<u64> {
        let bytes = *bytes.first_chunk()?;
        Some(if self == Self::Big { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) })
    }

    pub(crate) fn for_gimli(self) -> RunTimeEndian {
        if self == Self::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
    }
}

/// The copy of a stack, which starts at the sampled stack pointer.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
    pub(crate) order: ByteOrder,
    pub(crate) width: Width,
}

impl Stack<'_> {
    #[inline(always)]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        self.read(address, self.width)
    }

    #[inline(always)]
    pub(crate) fn read(&self, address: u64, width: Width) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.wrapping_sub(self.start)).ok()?..)?;
        match width {
            Width::Bits32 => self.order.u32(rest).map(u64::from),
            Width::Bits64 => self.order.u64(rest),
        }
    }

    /// Whether a stack pointer is within the copy or at its end.
    #[inline(always)]
    pub(crate) fn reaches(&self, sp: u64) -> bool {
        sp.wrapping_sub(self.start) <= self.bytes.len() as u64
    }

    #[inline(always)]
    pub(crate) fn offset(&self, address: u64, offset: i32) -> u64 {
        self.width.truncate(address.wrapping_add_signed(offset.into()))
    }
}

/// A part of a module, at its link address.
#[derive(Clone)]
pub(crate) struct Section<'data> {
    pub(crate) address: u64,
    owner: Arc<dyn AsRef<[u8]> + Send + Sync + 'data>,
    skipped: usize,
}

impl<'data> Section<'data> {
    pub(crate) fn new(address: u64, bytes: impl AsRef<[u8]> + Send + Sync + 'data) -> Self {
        Self { address, owner: Arc::new(bytes), skipped: 0 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.owner).as_ref().get(self.skipped..).unwrap_or_default()
    }

    /// The bytes from an address on, if there are any.
    pub(crate) fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let distance = usize::try_from(address.checked_sub(self.address)?).ok()?;
        self.bytes().get(distance..).filter(|rest| !rest.is_empty())
    }

    /// The part from an address on.
    pub(crate) fn tail(&self, address: u64) -> Option<Self> {
        let skipped = self.skipped + (self.bytes().len() - self.bytes_at(address)?.len());
        Some(Self { address, skipped, owner: self.owner.clone() })
    }
}

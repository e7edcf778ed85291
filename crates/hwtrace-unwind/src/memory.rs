//! Bytes at addresses: the copy of a stack, and the parts of a module.

use alloc::sync::Arc;

use gimli::RunTimeEndian;
use hwtrace_regs::{Endian, Width};

pub(crate) fn gimli_endian(order: Endian) -> RunTimeEndian {
    match order {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    }
}

/// The copy of a stack, which starts at the sampled stack pointer.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
    pub(crate) order: Endian,
    pub(crate) width: Width,
}

impl Stack<'_> {
    // With plain `#[inline]` on this path, the walk over frames runs 4% more instructions.
    #[inline(always)]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        self.read(address, self.width)
    }

    #[inline(always)]
    pub(crate) fn read(&self, address: u64, width: Width) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.wrapping_sub(self.start)).ok()?..)?;
        match width {
            Width::Bits32 => self.order.read_u32(rest).map(u64::from),
            Width::Bits64 => self.order.read_u64(rest),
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

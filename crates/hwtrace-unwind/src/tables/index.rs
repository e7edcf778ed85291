//! Finds the frame description entry (FDE) that may cover an address.

use alloc::vec::Vec;

use gimli::{BaseAddresses, EhFrameHdr, EndianSlice, Reader, UnwindSection, constants};
use hwtrace_regs::{Arch, Endian};

use crate::memory::{Section, gimli_endian};

/// How every linker starts a header that has a table: the version and three encodings.
const USUAL_START: [u8; 4] = [
    1,
    constants::DW_EH_PE_pcrel.0 | constants::DW_EH_PE_sdata4.0,
    constants::DW_EH_PE_udata4.0,
    constants::DW_EH_PE_datarel.0 | constants::DW_EH_PE_sdata4.0,
];

/// An `.eh_frame_hdr`.
#[derive(Clone)]
pub(crate) struct Header<'data> {
    section: Section<'data>,
    order: Endian,
    pub(crate) eh_frame_address: u64,
}

impl<'data> Header<'data> {
    pub(crate) fn parse(section: Section<'data>, arch: Arch, order: Endian) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(section.address);
        let header = EhFrameHdr::new(section.bytes(), gimli_endian(order));
        let pointer = header.parse(&bases, arch.width().bytes()).ok()?.eh_frame_ptr();
        Some(Self { eh_frame_address: pointer.direct().ok()?, section, order })
    }

    /// Whether it has a whole table of the usual form, for the `.eh_frame` at this address.
    pub(super) fn indexes(&self, eh_frame_address: u64) -> bool {
        self.eh_frame_address == eh_frame_address && self.rows().is_some_and(|it| !it.is_empty())
    }

    fn rows(&self) -> Option<&[[u8; 8]]> {
        let (count, rows) =
            self.section.bytes().strip_prefix(&USUAL_START)?.get(4..)?.split_at_checked(4)?;
        rows.as_chunks().0.get(..usize::try_from(self.order.read_u32(count)?).ok()?)
    }

    fn field(&self, bytes: &[u8]) -> Option<u64> {
        Some(self.section.address.wrapping_add_signed((self.order.read_u32(bytes)? as i32).into()))
    }

    fn find(&self, address: u64) -> Option<usize> {
        let rows = self.rows()?;
        let row = rows[..rows.partition_point(|row| self.field(row) <= Some(address))].last()?;
        usize::try_from(self.field(&row[4..])?.checked_sub(self.eh_frame_address)?).ok()
    }

    fn next_start(&self, address: u64) -> Option<u64> {
        let rows = self.rows()?;
        self.field(rows.get(rows.partition_point(|row| self.field(row) <= Some(address)))?)
    }
}

#[derive(Clone)]
pub(super) enum Index<'data> {
    Header(Header<'data>),
    /// Each function's address, and its description's offset.
    Built(Vec<(u64, usize)>),
}

impl Index<'_> {
    /// Indexes the descriptions that can be read, among the entries at these offsets.
    pub(super) fn build<R, S>(
        section: &S,
        bases: &BaseAddresses,
        offsets: impl Iterator<Item = usize>,
    ) -> Self
    where
        R: Reader<Offset = usize>,
        S: UnwindSection<R>,
    {
        let mut functions: Vec<_> = offsets
            .filter_map(|at| section.fde_from_offset(bases, at.into(), S::cie_from_offset).ok())
            // Linkers leave the descriptions of discarded functions at 0.
            .filter(|fde| fde.initial_address() != 0 && fde.len() != 0)
            .map(|fde| (fde.initial_address(), fde.offset()))
            .collect();
        functions.sort_unstable();
        Self::Built(functions)
    }

    /// The first address above this one at which a description starts.
    pub(super) fn next_start(&self, address: u64) -> Option<u64> {
        match self {
            Self::Header(header) => header.next_start(address),
            Self::Built(all) => Some(all.get(all.partition_point(|it| it.0 <= address))?.0),
        }
    }

    /// The offset of the last description that starts at or below an address.
    pub(super) fn find(&self, address: u64) -> Option<usize> {
        match self {
            Self::Header(header) => header.find(address),
            Self::Built(all) => Some(all[..all.partition_point(|it| it.0 <= address)].last()?.1),
        }
    }
}

/// The offset and length of each entry of a section. gimli's own walk ends at the first that it
/// cannot parse, such as one with a newer augmentation.
pub(super) fn entries(section: &[u8], order: Endian) -> impl Iterator<Item = (usize, usize)> {
    let mut rest = EndianSlice::new(section, gimli_endian(order));
    core::iter::from_fn(move || {
        let offset = section.len() - rest.len();
        let (length, _) = rest.read_initial_length().ok()?;
        rest.skip(length).ok()?;
        Some((offset, length))
    })
}

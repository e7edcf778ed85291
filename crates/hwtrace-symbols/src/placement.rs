//! From run-time addresses to link addresses.

use crate::{FileOffset, LinkAddress, Mapping, address::PAGE_SIZE};

/// How a binary's link addresses relate to where it ran.
#[derive(Clone, Debug)]
pub(crate) enum Placement {
    /// The loader mapped these segments, in order of address.
    Segments(Vec<Segment>),
    /// The file is one segment, in which this offset has this address.
    FileOffset(FileOffset, LinkAddress),
    /// The mapping starts at this address.
    MappingStart(LinkAddress),
    /// Everything ran this far above its link address, whatever the mapping says.
    Bias(u64),
    /// A module in kallsyms, whose code starts at `text` in a boot that may be the recorded one.
    ListedModule { text: LinkAddress, maybe_same_boot: bool },
    /// The binary starts at this offset in the file that was mapped.
    InArchive(u64, Box<Placement>),
}

impl Placement {
    pub(crate) fn link_address(&self, mapping: Mapping, address: u64) -> Option<LinkAddress> {
        let from_start = |start: u64| {
            mapping.contains(address).then(|| start.wrapping_add(address - mapping.start()))
        };
        match *self {
            Self::Segments(ref segments) => through_segments(segments, mapping, address),
            Self::FileOffset(offset, base) => {
                Some(mapping.file_offset(address)?.0.wrapping_sub(offset.0).wrapping_add(base.0))
            }
            Self::MappingStart(start) => from_start(start.0),
            Self::Bias(bias) => Some(address.wrapping_sub(bias)),
            Self::ListedModule { text, maybe_same_boot: true } if mapping.contains(text.0) => {
                Some(address)
            }
            Self::ListedModule { text, .. } => from_start(text.0 / PAGE_SIZE * PAGE_SIZE),
            Self::InArchive(start, ref inner) => {
                let offset = mapping.offset().0.checked_sub(start)?;
                let mapping = Mapping::new(mapping.start(), mapping.length(), offset);
                return inner.link_address(mapping, address);
            }
        }
        .map(LinkAddress)
    }
}

/// A `PT_LOAD` program header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) file_size: u64,
    pub(crate) memory_size: u64,
    pub(crate) align: u64,
    pub(crate) executable: bool,
}

impl Segment {
    /// Whether a mapping of this segment could start at `offset`, for any page size.
    fn may_be_mapped_from(&self, offset: FileOffset) -> bool {
        let first_page = self.offset - self.offset % self.align.max(PAGE_SIZE);
        (first_page..self.offset.saturating_add(self.memory_size)).contains(&offset.0)
    }

    fn holds(&self, offset: FileOffset, size: u64) -> bool {
        offset.0.checked_sub(self.offset).is_some_and(|distance| distance < size)
    }

    fn address_of(&self, offset: FileOffset) -> u64 {
        offset.0.wrapping_sub(self.offset).wrapping_add(self.address)
    }

    fn end(&self) -> u64 {
        self.address.saturating_add(self.memory_size)
    }
}

fn through_segments(segments: &[Segment], mapping: Mapping, address: u64) -> Option<u64> {
    let offset = mapping.file_offset(address)?;
    let (first, last) = (segments.first()?, segments.last()?);

    // A loader first maps the whole image as its first segment, and then the others over that.
    // If only code mappings were recorded, data is still seen through the first.
    let is_whole_image = mapping.offset().0 == first.offset
        && mapping.length() >= last.end().saturating_sub(first.address);
    if first.executable && is_whole_image {
        return Some(first.address_of(offset));
    }

    // Segments can share a page of the file, so the mapping's offset alone does not pick one.
    // And .bss has offsets that belong to whatever follows it in the file, so nor does `offset`.
    let mapped = || segments.iter().filter(|it| it.may_be_mapped_from(mapping.offset()));
    let in_file = |segment: &&Segment| segment.holds(offset, segment.file_size);
    let segment = mapped()
        .find(in_file)
        .or_else(|| mapped().rfind(|segment| segment.holds(offset, segment.memory_size)))
        .or_else(|| segments.iter().find(in_file))?;
    Some(segment.address_of(offset))
}

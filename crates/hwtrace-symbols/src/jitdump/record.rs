//! The header and the records, as Linux's `jitdump-specification.txt` lays them out.

use std::ops::Range;

use hwtrace_abi::{Endian, Error, Reader};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: usize = 40;
const PREFIX_SIZE: usize = 16;
const DEBUG_ENTRY_SIZE: usize = 16;
const FLAGS_ARCH_TIMESTAMP: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;
const CODE_UNWINDING_INFO: u32 = 4;
/// Ids up to this may be those of a later version. Anything higher is damage.
const LAST_ID: u32 = 63;
/// More than this between a name and its code means that one of the sizes is wrong.
const MAX_PADDING: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) endian: Endian,
    pub(super) size: usize,
    pub(super) machine: u32,
    pub(super) padding: u32,
    pub(super) pid: u32,
    pub(super) timestamp: u64,
    pub(super) has_arch_timestamps: bool,
}

impl Header {
    pub(super) fn parse(file: &[u8]) -> Result<Self, &'static str> {
        let fields = file.get(..HEADER_SIZE).ok_or("it ends within its header")?;
        let endian = [Endian::Little, Endian::Big]
            .into_iter()
            .find(|&endian| endian.read_u32(fields) == Some(MAGIC))
            .ok_or("it lacks the magic number")?;
        // Runtimes write version 1 or 2 for one layout, and flags that they do not mean.
        let mut input = Reader::new(&fields[8..], endian);
        let mut read = || -> Result<Self, Error> {
            Ok(Self {
                endian,
                size: (input.u32("total_size")? as usize).max(HEADER_SIZE),
                machine: input.u32("elf_mach")?,
                padding: input.u32("pad1")?,
                pid: input.u32("pid")?,
                timestamp: input.u64("timestamp")?,
                has_arch_timestamps: input.u64("flags")? & FLAGS_ARCH_TIMESTAMP != 0,
            })
        };
        read().map_err(|_| "it ends within its header")
    }

    /// The first whole JIT_CODE_LOAD of this process that starts after an offset.
    pub(super) fn next_load(&self, file: &[u8], offset: usize) -> Option<usize> {
        let pid = self.endian.u32_bytes(self.pid);
        let finder = memchr::memmem::Finder::new(&pid);
        let mut start = offset;
        loop {
            start += 1 + finder.find(file.get(start + 1 + PREFIX_SIZE..)?)?;
            if let Some(Record { body: Body::Load { .. }, .. }) = self.record(file, start) {
                return Some(start);
            }
        }
    }

    /// The record at an offset, unless that is cut off or makes no sense.
    pub(super) fn record(&self, file: &[u8], offset: usize) -> Option<Record> {
        let mut prefix = Reader::new(file.get(offset..)?, self.endian);
        let (id, size) = (prefix.u32("id").ok()?, prefix.u32("total_size").ok()?);
        let (timestamp, end) = (prefix.u64("timestamp").ok()?, offset.checked_add(size as usize)?);
        let input = Reader::new(file.get(offset + PREFIX_SIZE..end)?, self.endian);
        Some(Record { timestamp, end, body: Body::parse(id, input, end).ok()?? })
    }

    /// The entries of a JIT_CODE_DEBUG_INFO, as far as they are whole.
    pub(super) fn debug_entries<'a>(
        &self,
        entries: &'a [u8],
        count: u64,
    ) -> impl Iterator<Item = DebugEntry<'a>> + use<'a> {
        let mut input = Reader::new(entries, self.endian);
        (0..count).map_while(move |_| {
            Some(DebugEntry {
                address: input.u64("code_addr").ok()?,
                line: input.u32("line").ok()?,
                discriminator: input.u32("discrim").ok()?,
                file: name(&mut input).ok()?,
            })
        })
    }

    /// The same with no regard for NULs, if entries whose file has this length fill the record.
    pub(super) fn debug_entries_of_one_file<'a>(
        self,
        entries: &'a [u8],
        count: u64,
        file_length: usize,
    ) -> Option<impl Iterator<Item = DebugEntry<'a>>> {
        let size = DEBUG_ENTRY_SIZE + file_length + 1;
        let padding = (entries.len() as u64).checked_sub(count.checked_mul(size as u64)?)?;
        let chunks = entries.chunks_exact(size);
        (padding < 8).then(|| chunks.flat_map(move |entry| self.debug_entries(entry, 1)))
    }
}

pub(super) struct DebugEntry<'a> {
    pub(super) address: u64,
    pub(super) line: u32,
    pub(super) discriminator: u32,
    pub(super) file: &'a [u8],
}

pub(super) struct Record {
    pub(super) timestamp: u64,
    /// The offset of the next record.
    pub(super) end: usize,
    pub(super) body: Body,
}

/// Ranges are of the file.
pub(super) enum Body {
    Load { pid: u32, address: u64, index: u64, name: Range<usize>, code: Range<usize> },
    Move { pid: u32, address: u64, index: u64 },
    DebugInfo { address: u64, count: u64, entries: Range<usize> },
    UnwindingInfo { eh_frame: Range<usize> },
    Other,
}

impl Body {
    fn parse(id: u32, mut input: Reader<'_>, end: usize) -> Result<Option<Self>, Error> {
        let position = |input: &Reader<'_>| end - input.rest().len();
        Ok(match id {
            CODE_LOAD => {
                let (pid, _tid, _vma) = (input.u32("pid")?, input.u32("tid")?, input.u64("vma")?);
                let (address, size) = (input.u64("code_addr")?, input.u64("code_size")?);
                let (index, start) = (input.u64("code_index")?, position(&input));
                let name = start..start + name(&mut input)?.len();
                // perf takes the record's last bytes for the code, so runtimes pad before it.
                let padding = (input.rest().len() as u64).checked_sub(size);
                let fits = padding.is_some_and(|it| it <= MAX_PADDING as u64)
                    && address.checked_add(size).is_some();
                fits.then(|| Self::Load {
                    pid,
                    address,
                    index,
                    name,
                    code: end - size as usize..end,
                })
            }
            CODE_MOVE => {
                let (pid, _tid, _vma) = (input.u32("pid")?, input.u32("tid")?, input.u64("vma")?);
                let (_old, address) = (input.u64("old_code_addr")?, input.u64("new_code_addr")?);
                let (_size, index) = (input.u64("code_size")?, input.u64("code_index")?);
                Some(Self::Move { pid, address, index })
            }
            CODE_DEBUG_INFO => {
                let (address, count) = (input.u64("code_addr")?, input.u64("nr_entry")?);
                Some(Self::DebugInfo { address, count, entries: position(&input)..end })
            }
            CODE_UNWINDING_INFO => {
                let (size, header_size) =
                    (input.u64("unwind_data_size")?, input.u64("eh_frame_hdr_size")?);
                let (_mapped_size, start) = (input.u64("mapped_size")?, position(&input));
                // The specification puts `.eh_frame_hdr` first, but perf and the runtimes put it last.
                let length =
                    size.checked_sub(header_size).filter(|_| size <= input.rest().len() as u64);
                length.map(|it| Self::UnwindingInfo { eh_frame: start..start + it as usize })
            }
            _ => (id <= LAST_ID).then_some(Self::Other),
        })
    }
}

/// Reads a string and the NUL that ends it.
fn name<'a>(input: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    let length = memchr::memchr(0, input.rest()).unwrap_or(input.rest().len());
    Ok(&input.bytes(length as u64 + 1, "name")?[..length])
}

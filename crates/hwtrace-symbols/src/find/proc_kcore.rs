//! Copies the running kernel's code out of `/proc/kcore`, which spans all memory and cannot be mapped.

use std::{
    io::{Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use object::{
    Endianness,
    elf::{self, FileHeader32, FileHeader64},
    read::elf::{FileHeader, ProgramHeader},
};

use super::files;
use crate::{Error, address::PAGE_SIZE, bytes::Bytes, error::Cause, kallsyms::Kallsyms};

/// Ten times the code of a distribution's kernel with its usual modules.
const MAX_CODE_SIZE: u64 = 1 << 30;
const MAX_HEADERS_SIZE: u64 = 1 << 20;
/// A higher count means that the real one is in a section header.
const MAX_SEGMENTS: usize = 0xfffe;

/// The three files of a `kcore_dir`.
pub(crate) struct KernelCopy {
    pub(crate) kallsyms: Bytes,
    pub(crate) modules: Vec<u8>,
    pub(crate) kcore: Bytes,
}

/// Copies what holds functions, and none of the kernel's data.
pub(crate) fn copy(proc: &Path) -> Result<KernelCopy, Error> {
    let [kcore, kallsyms] = ["kcore", "kallsyms"].map(|name| proc.join(name));
    let mut memory = files::open(&kcore).map_err(|cause| Error::from(cause).in_file(&kcore))?;
    let symbols = files::read(&kallsyms).and_then(|text| Kallsyms::parse(Bytes::new(text)));
    let symbols = symbols.map_err(|cause| Error::from(cause).in_file(kallsyms))?;
    let code = extract(&mut memory, &symbols.code_ranges());
    Ok(KernelCopy {
        kallsyms: symbols.text().clone(),
        // A kernel may be built without modules.
        modules: files::read(&proc.join("modules")).unwrap_or_default(),
        kcore: Bytes::new(code.map_err(|cause| Error::from(cause).in_file(kcore))?),
    })
}

/// A run of addresses, and where it lies in the source.
struct Piece {
    addresses: Range<u64>,
    offset: u64,
}

impl Piece {
    fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

fn extract(memory: &mut (impl Read + Seek), wanted: &[Range<u64>]) -> Result<Vec<u8>, Cause> {
    let mut head = vec![0; size_of::<FileHeader64<Endianness>>()];
    memory.read_exact(&mut head)?;
    let is_64 = FileHeader64::<Endianness>::parse(&*head).is_ok();
    let segments = if is_64 {
        segments::<FileHeader64<Endianness>>(memory, &head)?
    } else {
        segments::<FileHeader32<Endianness>>(memory, &head)?
    };
    let pieces: Vec<_> = wanted.iter().filter_map(|range| piece(&segments, range)).collect();
    let size = pieces.iter().map(Piece::size).fold(0, u64::saturating_add);
    if pieces.is_empty() || pieces.len() > MAX_SEGMENTS || size > MAX_CODE_SIZE {
        return Err(Cause::NotElf("it does not have the code that kallsyms lists".into()));
    }
    let mut file = headers(&head, is_64, &pieces);
    file.reserve_exact(size as usize);
    for piece in pieces {
        let start = file.len();
        file.resize(start + piece.size() as usize, 0);
        memory.seek(SeekFrom::Start(piece.offset))?;
        memory.read_exact(&mut file[start..])?;
    }
    Ok(file)
}

fn segments<H: FileHeader<Endian = Endianness>>(
    memory: &mut (impl Read + Seek),
    head: &[u8],
) -> Result<Vec<Piece>, Cause> {
    let (header, endian) = (H::parse(head)?, Endianness::default());
    let table = u64::from(header.e_phnum(endian)) * size_of::<H::ProgramHeader>() as u64;
    let size = table.saturating_add(header.e_phoff(endian).into());
    let mut headers = vec![0; size.min(MAX_HEADERS_SIZE) as usize];
    memory.rewind()?;
    memory.read_exact(&mut headers)?;
    let all = header.program_headers(endian, &*headers)?.iter();
    let loads = all.filter(|it| it.p_type(endian) == elf::PT_LOAD).map(|it| {
        let (start, size): (u64, u64) = (it.p_vaddr(endian).into(), it.p_filesz(endian).into());
        Piece { addresses: start..start.saturating_add(size), offset: it.p_offset(endian).into() }
    });
    Ok(loads.collect())
}

fn piece(segments: &[Piece], wanted: &Range<u64>) -> Option<Piece> {
    let holders = segments.iter().filter(|it| it.addresses.contains(&wanted.start));
    let holder = holders.max_by_key(|it| it.addresses.end)?;
    let offset = holder.offset.checked_add(wanted.start - holder.addresses.start)?;
    Some(Piece { addresses: wanted.start..wanted.end.min(holder.addresses.end), offset })
}

/// The headers of a core file whose segments follow at once. It is of the source's machine.
fn headers(source: &[u8], is_64: bool, pieces: &[Piece]) -> Vec<u8> {
    const LOAD: u32 = 1;
    const READ_AND_EXECUTE: u32 = 5;
    /// `e_ident`, `e_type`, `e_machine` and `e_version`.
    const SHARED: usize = 24;

    let words = |out: &mut Vec<u8>, values: &[u64]| {
        for &value in values {
            if is_64 {
                out.extend(value.to_ne_bytes());
            } else {
                out.extend((value as u32).to_ne_bytes());
            }
        }
    };
    let (header_size, entry_size): (u16, u16) = if is_64 { (64, 56) } else { (52, 32) };
    let mut out = source[..SHARED].to_vec();
    words(&mut out, &[0, header_size.into(), 0]);
    out.extend(0u32.to_ne_bytes());
    let sizes = [header_size, entry_size, pieces.len() as u16, 0, 0, 0];
    out.extend(sizes.map(u16::to_ne_bytes).as_flattened());

    let start = (out.len() + pieces.len() * usize::from(entry_size)) as u64;
    let start = start.next_multiple_of(PAGE_SIZE);
    let mut offset = start;
    for piece in pieces {
        // The two classes have the flags in different places.
        let flags = READ_AND_EXECUTE.to_ne_bytes();
        out.extend(LOAD.to_ne_bytes());
        out.extend(flags.iter().filter(|_| is_64));
        words(&mut out, &[offset, piece.addresses.start, 0, piece.size(), piece.size()]);
        out.extend(flags.iter().filter(|_| !is_64));
        words(&mut out, &[1]);
        offset += piece.size();
    }
    out.resize(start as usize, 0);
    out
}

use object::{elf, write::elf::ProgramHeader};

use super::{Contents, ElfBuilder, Layout, Segment, builder::Area, machine::STUB_SIZE};

const PAGE: u64 = 0x1000;
/// Room for the file header and the program headers.
const HEADERS_SIZE: u64 = 0x200;
pub(super) const SLOT_SIZE: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) address: u64,
    pub(super) size: u64,
}

/// Where each area goes.
#[derive(Debug)]
pub(super) struct Plan {
    base: u64,
    layout: Layout,
    places: [Place; Area::ALL.len()],
}

impl Plan {
    pub(super) fn new(builder: &ElfBuilder) -> Self {
        let default_base = if builder.file_type == elf::ET_EXEC { 0x40_0000 } else { 0 };
        let (base, layout) = (builder.base.unwrap_or(default_base), builder.layout);
        let mut offset = if layout == Layout::Gnu { PAGE } else { HEADERS_SIZE };
        let code_shift = if layout == Layout::Lld { PAGE } else { 0 };
        let imports = builder.imports.len() as u64;
        let places = Area::ALL.map(|area| {
            let size = match area {
                Area::Plt => imports * STUB_SIZE,
                Area::Got => imports * SLOT_SIZE,
                _ => builder.areas[area as usize].len() as u64,
            };
            let shift = if area.is_code() { code_shift } else { code_shift + PAGE };
            let address = if builder.file_type == elf::ET_REL { 0 } else { base + offset + shift };
            let place = Place { offset, address, size };
            offset = (offset + size).next_multiple_of(16);
            place
        });
        Self { base, layout, places }
    }

    pub(super) fn place(&self, area: Area) -> Place {
        self.places[area as usize]
    }

    pub(super) fn program_headers(&self, contents: Contents) -> Vec<ProgramHeader> {
        let mut headers = vec![self.text(), self.data()];
        if self.layout != Layout::Joined {
            headers.insert(0, load(elf::PF_R, self.headers(), HEADERS_SIZE, HEADERS_SIZE));
        }
        if contents == Contents::DebugOnly {
            for header in &mut headers {
                (header.p_offset, header.p_filesz) = (header.p_offset % PAGE, 0);
            }
        }
        headers
    }

    pub(super) fn text(&self) -> ProgramHeader {
        let joined = self.layout == Layout::Joined;
        let first = if joined { self.headers() } else { self.place(Area::Text) };
        let end = self.place(Area::Got).offset;
        load(elf::PF_R | elf::PF_X, first, end, end)
    }

    pub(super) fn data(&self) -> ProgramHeader {
        let bss = self.place(Area::Bss);
        load(elf::PF_R | elf::PF_W, self.place(Area::Got), bss.offset, bss.offset + bss.size)
    }

    fn headers(&self) -> Place {
        Place { offset: 0, address: self.base, size: HEADERS_SIZE }
    }
}

fn load(p_flags: elf::ProgramFlags, first: Place, file_end: u64, memory_end: u64) -> ProgramHeader {
    ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags,
        p_offset: first.offset,
        p_vaddr: first.address,
        p_paddr: first.address,
        p_filesz: file_end - first.offset,
        p_memsz: memory_end - first.offset,
        p_align: PAGE,
    }
}

pub(super) fn pages_of(header: &ProgramHeader) -> Segment {
    let offset = header.p_offset / PAGE * PAGE;
    let length = (header.p_offset + header.p_filesz).next_multiple_of(PAGE) - offset;
    Segment { address: header.p_vaddr / PAGE * PAGE, length, offset }
}

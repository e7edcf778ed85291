//! Finds the parts of the table, through the runtime's `pcHeader` and `moduledata`.

use std::ops::Range;

use super::image::Image;

/// Each is named for the first release that wrote it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    Go2,
    Go16,
    Go18,
    Go20,
}

const MAGICS: [(u32, Version); 4] = [
    (0xffff_fff1, Version::Go20),
    (0xffff_fff0, Version::Go18),
    (0xffff_fffa, Version::Go16),
    (0xffff_fffb, Version::Go2),
];

/// How many look-alikes are tried in a search, for the header and for `moduledata`.
const MAX_CANDIDATES: usize = 64;

/// The addresses of the table's parts.
pub(super) struct Header {
    pub(super) version: Version,
    address: u64,
    /// The unit of distances in code.
    pub(super) quantum: u64,
    pub(super) function_count: u64,
    pub(super) functab: u64,
    /// What the offsets in `functab` count from.
    pub(super) funcs: u64,
    pub(super) funcnametab: u64,
    pub(super) cutab: u64,
    pub(super) filetab: u64,
    pub(super) pctab: u64,
    /// From 1.18 on, what the entries of functions count from.
    pub(super) text: u64,
    /// From 1.18 on, what `funcdata` counts from.
    pub(super) gofunc: Option<u64>,
    /// From 1.18 on, the end of the last function according to `moduledata`.
    pub(super) max_pc: Option<u64>,
}

impl Header {
    pub(super) fn in_section(image: &Image, section: Range<u64>) -> Result<Self, &'static str> {
        let mut header =
            Self::read(image, section.start).ok_or("its header is of no known form")?;
        if header.version >= Version::Go18
            && let Some(module) = header.module_data(image)
        {
            header.add_module_data(image, module, section);
        }
        Ok(header)
    }

    /// Other linkers than Go's merge the table into `.data.rel.ro`.
    pub(super) fn search(image: &Image) -> Result<Self, &'static str> {
        let starts = MAGICS.into_iter().flat_map(|(magic, _)| {
            image.find([image.encode(magic.into(), 4), vec![0, 0]].concat())
        });
        let headers = starts.filter_map(|start| Self::read(image, start));
        // Only the program's own table has a pointer to it, unlike that of one that it embeds.
        let found = headers.take(MAX_CANDIDATES).find_map(|it| Some((it.module_data(image)?, it)));
        let (module, mut header) = found.ok_or("it is not found")?;
        if header.version >= Version::Go18 {
            header.add_module_data(image, module, 0..0);
        }
        Ok(header)
    }

    fn read(image: &Image, address: u64) -> Option<Self> {
        let magic = image.u32(address)?;
        let (_, version) = MAGICS.into_iter().find(|it| it.0 == magic)?;
        let &[_, _, _, _, 0, 0, quantum @ (1 | 2 | 4), pointer_size, ..] = image.bytes(address)?
        else {
            return None;
        };
        if usize::from(pointer_size) != image.pointer_size {
            return None;
        }
        let (fields, pointer_size) = (address.checked_add(8)?, u64::from(pointer_size));
        let function_count = image.word(fields, 0).filter(|&count| count < 1 << 32)?;
        let mut header = Self {
            version,
            address,
            quantum: quantum.into(),
            function_count,
            functab: fields.checked_add(pointer_size)?,
            funcs: address,
            funcnametab: address,
            cutab: address,
            filetab: address,
            pctab: address,
            text: 0,
            gofunc: None,
            max_pc: None,
        };
        if version == Version::Go2 {
            // All offsets count from the header, and one list of files serves every unit.
            let after = header.functab.checked_add((2 * function_count + 1) * pointer_size)?;
            header.cutab = address.checked_add(image.u32(after)?.into())?;
            return Some(header);
        }
        let first: u64 = if version == Version::Go16 { 2 } else { 3 };
        let part = |index: u64| address.checked_add(image.word(fields, first + index)?);
        (header.funcnametab, header.cutab, header.filetab) = (part(0)?, part(1)?, part(2)?);
        (header.pctab, header.functab, header.funcs) = (part(3)?, part(4)?, part(4)?);
        if version >= Version::Go18 {
            header.text = image.word(fields, 2)?;
        }
        Some(header)
    }

    /// It has no symbol, but starts with pointers to the header and to one of the parts.
    fn module_data(&self, image: &Image) -> Option<u64> {
        let (index, part) =
            if self.version == Version::Go2 { (3, self.functab) } else { (1, self.funcnametab) };
        let mut candidates = image.pointers_to(self.address).take(MAX_CANDIDATES);
        candidates.find(|&module| image.word(module, index) == Some(part))
    }

    fn add_module_data(&mut self, image: &Image, module: u64, section: Range<u64>) {
        const MAX_PC: u64 = 21;
        const TEXT: u64 = 22;

        let field = |index| image.word(module, index);
        let gofunc = if self.version == Version::Go18 { 38 } else { 40 };
        self.gofunc = if self.text == 0 && !section.is_empty() {
            // 1.26 took `text` from the header and moved `gofunc` into the section. That tells it
            // from any fields that are added before it.
            (gofunc..gofunc + 8).filter_map(field).find(|it| section.contains(it))
        } else {
            field(gofunc)
        };
        (self.text, self.max_pc) = (field(TEXT).unwrap_or(self.text), field(MAX_PC));
    }
}

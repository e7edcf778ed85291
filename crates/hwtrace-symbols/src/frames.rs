//! Source lines and inlined calls, from DWARF.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, RwLock},
};

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfSections, EndianSlice, RunTimeEndian};

use crate::{LinkAddress, bytes::SectionBytes, demangle::demangle};

/// addr2line recurses for each level of inlining, so deeper nests could overflow the stack.
pub(crate) const MAX_INLINING_DEPTH: usize = 400;
/// How many addresses of one binary have their frames kept.
const KEPT_ADDRESSES: usize = 1 << 16;

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Context<'a> = addr2line::Context<Reader<'a>>;

/// A function that an address lies in, and the place in that function's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
    inlined: bool,
}

impl Frame {
    fn new(frame: addr2line::Frame<'_, Reader<'_>>) -> Self {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let location = frame.location.as_ref();
        Self {
            function: name.map(|name| demangle(&name).unwrap_or_else(|| name.into_owned())),
            file: location.and_then(|it| it.file).map(String::from),
            line: location.and_then(|it| it.line).filter(|&line| line != 0),
            column: location.and_then(|it| it.column).filter(|&column| column != 0),
            inlined: true,
        }
    }

    /// A frame of which only the place is known. 0 stands for no line or no column.
    pub(crate) fn at_line(file: &str, line: u32, column: u32) -> Self {
        let [line, column] = [line, column].map(|number| Some(number).filter(|&it| it != 0));
        let file = (!file.is_empty()).then(|| file.into());
        Self { function: None, file, line, column, inlined: false }
    }

    pub(crate) fn in_function(self, name: &[u8], inlined: bool) -> Self {
        Self { function: Some(String::from_utf8_lossy(name).into()), inlined, ..self }
    }

    pub(crate) fn name_if_unnamed(&mut self, name: impl FnOnce() -> Option<String>) {
        self.function = self.function.take().or_else(name);
    }

    /// The function's demangled name, from DWARF or else from the symbol table.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The source file's path on the machine that compiled it.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line, from 1. In every frame but the innermost, it is that of the inlined call.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// The column, from 1.
    pub fn column(&self) -> Option<u32> {
        self.column
    }

    /// Whether the function was inlined into that of the next frame.
    pub fn is_inlined(&self) -> bool {
        self.inlined
    }
}

/// Answers that threads can read side by side, which they cannot do with the DWARF.
#[derive(Default)]
pub(crate) struct KeptFrames(RwLock<HashMap<LinkAddress, Vec<Frame>>>);

impl KeptFrames {
    pub(crate) fn get_or(
        &self,
        address: LinkAddress,
        find: impl FnOnce() -> Vec<Frame>,
    ) -> Vec<Frame> {
        if let Some(frames) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&address) {
            return frames.clone();
        }
        let frames = find();
        let mut kept = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == KEPT_ADDRESSES {
            kept.clear();
        }
        kept.insert(address, frames.clone());
        frames
    }
}

/// The DWARF sections of one file.
pub(crate) struct Sections {
    pub(crate) sections: DwarfSections<SectionBytes>,
    pub(crate) endian: RunTimeEndian,
}

impl Sections {
    pub(crate) fn borrow(&self) -> gimli::Dwarf<Reader<'_>> {
        self.sections.borrow(|section| EndianSlice::new(section.as_ref(), self.endian))
    }
}

/// A source of the units that split DWARF keeps outside the binary.
pub(crate) trait SplitUnits: Send + Sync {
    /// DWARF that has just the unit for this skeleton.
    fn unit<'a>(
        &'a self,
        skeleton: &SplitDwarfLoad<Reader<'a>>,
    ) -> Option<gimli::Dwarf<Reader<'a>>>;
}

/// All the files that hold a binary's DWARF.
pub(crate) struct Sources {
    pub(crate) sections: Sections,
    pub(crate) supplement: Option<Sections>,
    pub(crate) split: Option<Arc<dyn SplitUnits>>,
}

impl Sources {
    pub(crate) fn borrow(&self) -> gimli::Dwarf<Reader<'_>> {
        let mut dwarf = self.sections.borrow();
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.borrow());
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        dwarf
    }
}

self_cell::self_cell!(
    struct Parsed {
        owner: Sources,
        #[not_covariant]
        dependent: Context,
    }
);

/// A binary's DWARF. addr2line parses units as they are needed and is not `Sync`, hence the lock.
pub(crate) struct Dwarf(Mutex<Parsed>);

impl Dwarf {
    pub(crate) fn new(sources: Sources) -> Option<Self> {
        let parsed = Parsed::try_new(sources, |sources| {
            let dwarf = sources.borrow();
            if is_too_deep(&dwarf) {
                return Err(());
            }
            Context::from_dwarf(dwarf).map_err(drop)
        });
        parsed.ok().map(Mutex::new).map(Self)
    }

    pub(crate) fn frames(&self, address: LinkAddress) -> Vec<Frame> {
        let parsed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Damage in one unit costs only the addresses in that unit.
        let found =
            parsed.with_dependent(|it, context| frames(context, it.split.as_deref(), address));
        found.unwrap_or_default()
    }
}

fn frames<'a>(
    context: &Context<'a>,
    split: Option<&'a dyn SplitUnits>,
    LinkAddress(address): LinkAddress,
) -> gimli::Result<Vec<Frame>> {
    let mut frames = Vec::new();
    // addr2line looks at the range from `address` to `address + 1`.
    if address == u64::MAX {
        return Ok(frames);
    }
    let mut lookup = context.find_frames(address);
    let mut found = loop {
        match lookup {
            LookupResult::Output(found) => break found?,
            LookupResult::Load { load, continuation } => {
                let unit = split.and_then(|split| split.unit(&load));
                lookup = continuation.resume(unit.filter(|it| !is_too_deep(it)).map(Arc::new));
            }
        }
    };
    while let Some(frame) = found.next()? {
        frames.push(Frame::new(frame));
    }
    if let Some(outermost) = frames.last_mut() {
        outermost.inlined = false;
    }
    Ok(frames)
}

fn is_too_deep(dwarf: &gimli::Dwarf<Reader<'_>>) -> bool {
    dwarf.units().map_while(Result::ok).any(|unit| inlines_too_deeply(dwarf, &unit) == Ok(true))
}

fn inlines_too_deeply(
    dwarf: &gimli::Dwarf<Reader<'_>>,
    unit: &gimli::UnitHeader<Reader<'_>>,
) -> gimli::Result<bool> {
    let abbreviations = dwarf.abbreviations(unit)?;
    let mut entries = unit.entries_raw(&abbreviations, None)?;
    let mut call_depths = Vec::new();
    while !entries.is_empty() && call_depths.len() <= MAX_INLINING_DEPTH {
        let depth = entries.next_depth();
        let Some(entry) = entries.read_abbreviation()? else { continue };
        while call_depths.pop_if(|call| *call >= depth).is_some() {}
        if entry.tag() == gimli::DW_TAG_inlined_subroutine {
            call_depths.push(depth);
        }
        entries.skip_attributes(entry.attributes())?;
    }
    Ok(call_depths.len() > MAX_INLINING_DEPTH)
}

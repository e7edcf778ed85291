//! A binary's DWARF, and the frames that addr2line finds in it.

use std::sync::{Arc, Mutex, PoisonError};

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfSections, EndianSlice, RunTimeEndian};

use crate::{
    Frame, LinkAddress, bytes::SectionBytes, demangle::demangle, frames::MAX_INLINING_DEPTH,
};

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Context<'a> = addr2line::Context<Reader<'a>>;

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
        frames.push(inlined_frame(frame));
    }
    if let Some(outermost) = frames.last_mut() {
        outermost.set_outermost();
    }
    Ok(frames)
}

fn inlined_frame(frame: addr2line::Frame<'_, Reader<'_>>) -> Frame {
    let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
    let name = name.map(|name| demangle(&name).unwrap_or_else(|| name.into_owned()));
    let (file, line, column) = match frame.location {
        Some(it) => (it.file, it.line, it.column),
        None => (None, None, None),
    };
    Frame::at_line(file.unwrap_or(""), line.unwrap_or(0), column.unwrap_or(0))
        .in_function(name, true)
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

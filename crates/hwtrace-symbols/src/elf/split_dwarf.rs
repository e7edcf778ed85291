//! Split DWARF: the units that `-gsplit-dwarf` leaves in `.dwo` files, or `dwp` packs into one.
//!
//! The binary keeps a skeleton of each unit, with its lines and an id. A file is opened when an
//! address first leads to such a skeleton, and is used only for a unit with that id.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use addr2line::SplitDwarfLoad;
use gimli::{
    DwarfPackageSections, DwarfSections, DwoId, EndianSlice, RunTimeEndian, SectionId, UnitType,
};
use hwtrace_file::Change;
use object::{Object as _, ObjectSection};

use super::{
    Elf,
    debug_sections::{self, Need},
    sections,
};
use crate::{
    Error, ErrorKind,
    bytes::{Bytes, SectionBytes},
    dwarf::{Reader, SplitUnits},
    error::Cause,
    warnings::Warnings,
};

type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// Where the files may be, the likeliest first.
pub(crate) trait SplitFiles: Send + Sync {
    fn packages(&self) -> Vec<PathBuf>;
    /// The directory, the name and the id are as the skeleton has them.
    fn objects(&self, directory: &[u8], name: &[u8], id: u64) -> Vec<PathBuf>;
    fn open(&self, path: &Path) -> Result<Elf, Cause>;
}

pub(crate) struct SplitDwarf {
    files: Box<dyn SplitFiles>,
    packages: OnceLock<Vec<PathBuf>>,
    /// These never move, as parsed units borrow from them.
    opened: boxcar::Vec<SplitFile>,
    by_path: Mutex<HashMap<PathBuf, Result<usize, Cause>>>,
    warnings: Warnings,
}

impl SplitDwarf {
    pub(super) fn new(files: Box<dyn SplitFiles>, warnings: Warnings) -> Self {
        let (packages, opened, by_path) = Default::default();
        Self { files, packages, opened, by_path, warnings }
    }

    pub(super) fn changed_file(&self) -> Option<(&Path, Change)> {
        self.opened.iter().find_map(|(_, file)| file.bytes.changed_file())
    }

    fn open(&self, path: &Path) -> Result<&SplitFile, Cause> {
        let mut by_path = self.by_path.lock().unwrap_or_else(PoisonError::into_inner);
        let index = by_path.entry(path.into()).or_insert_with(|| {
            let file = SplitFile::load(&self.files.open(path)?);
            Ok(self.opened.push(file.ok_or_else(|| damaged("a section cannot be read"))?))
        });
        Ok(&self.opened[index.clone()?])
    }

    /// The files that have the units of all these skeletons. A package has no id, and comes once.
    pub(super) fn files(&self, dwarf: &Dwarf<'_>) -> Vec<(Option<u64>, Bytes)> {
        let file_of = |header| {
            let unit = dwarf.unit(header).ok()?;
            let (id, name) = (unit.dwo_id?, unit.dwo_name().ok().flatten());
            let name = name.and_then(|name| dwarf.attr_string(&unit, name).ok());
            let (file, _) = self.find([unit.comp_dir, name], id, dwarf)?;
            let is_object = matches!(file.sections, Sections::Object(..));
            Some((is_object.then_some(id.0), file.bytes.clone()))
        };
        let mut files: Vec<_> = dwarf.units().map_while(Result::ok).filter_map(file_of).collect();
        files.dedup_by_key(|(id, _)| *id);
        files
    }

    /// `place` is a directory, and a name in that.
    fn find<'a>(
        &'a self,
        place: [Option<Reader<'_>>; 2],
        id: DwoId,
        parent: &Dwarf<'a>,
    ) -> Option<(&'a SplitFile, Dwarf<'a>)> {
        let [directory, name] = place.map(|text| text.map(|text| text.slice()).unwrap_or_default());
        let packages = self.packages.get_or_init(|| self.files.packages());
        let objects = self.files.objects(directory, name, id.0);
        let mut failure = None;
        for path in packages.iter().chain(&objects) {
            let unit = self.open(path).and_then(|file| {
                let unit = file.unit(id, parent).map_err(damaged)?;
                Ok((file, unit.ok_or(Cause::OtherSplitUnit)?))
            });
            match unit.map_err(Error::from) {
                Ok(found) => return Some(found),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => failure = failure.or_else(|| Some(error.in_file(path))),
            }
        }
        let advice = "without it or a .dwp file beside the binary, inlined calls are left out";
        let missing = Error::from(Cause::Exhausted { build_id: None, advice });
        self.warnings.add(failure.unwrap_or(missing.in_file(objects.first()?)));
        None
    }
}

impl SplitUnits for SplitDwarf {
    fn unit<'a>(&'a self, skeleton: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<'a>> {
        let place = [skeleton.comp_dir, skeleton.path];
        Some(self.find(place, skeleton.dwo_id, &skeleton.parent)?.1)
    }
}

fn damaged(why: impl ToString) -> Cause {
    Cause::Damaged("split DWARF", why.to_string())
}

struct SplitFile {
    bytes: Bytes,
    endian: RunTimeEndian,
    sections: Sections,
}

enum Sections {
    Package(Box<DwarfPackageSections<SectionBytes>>),
    /// With each `.debug_info.dwo`, since GCC gives every type unit one of its own.
    Object(Box<DwarfSections<SectionBytes>>, Vec<SectionBytes>),
}

impl SplitFile {
    fn load(elf: &Elf) -> Option<Self> {
        let file = elf.file()?;
        let find = |id: SectionId| sections::find(&file, id.dwo_name()?);
        let load = |id, is_needed| match find(id).filter(|_| is_needed) {
            Some(section) => debug_sections::contents(elf, &file, &section).ok_or(gimli::Error::Io),
            None => Ok(SectionBytes::Owned(Vec::new())),
        };
        let sections = if find(SectionId::DebugCuIndex).is_some() {
            Sections::Package(DwarfPackageSections::load(|id| load(id, true)).ok()?.into())
        } else {
            let is_needed = |id| id != SectionId::DebugInfo && Need::Types.includes(id);
            let shared = DwarfSections::load(|id| load(id, is_needed(id))).ok()?;
            let (mut units, mut stored) = (Vec::new(), 0u64);
            for section in file.sections().filter(|it| it.name() == Ok(".debug_info.dwo")) {
                // Sections that overlap could unpack the same bytes over and over.
                stored = stored.saturating_add(section.file_range()?.1);
                if stored > elf.bytes.len() as u64 {
                    return None;
                }
                units.push(debug_sections::contents(elf, &file, &section)?);
            }
            Sections::Object(shared.into(), units)
        };
        Some(Self { bytes: elf.bytes.clone(), endian: debug_sections::endian(&file), sections })
    }

    fn unit<'a>(&'a self, id: DwoId, parent: &Dwarf<'a>) -> gimli::Result<Option<Dwarf<'a>>> {
        let reader = |section: &'a SectionBytes| EndianSlice::new(section.as_ref(), self.endian);
        match &self.sections {
            Sections::Package(sections) => {
                let package = sections.borrow(reader, EndianSlice::new(&[], self.endian))?;
                let Some(dwarf) = package.find_cu(id, parent)? else { return Ok(None) };
                narrow(dwarf, id)
            }
            Sections::Object(sections, units) => {
                let mut found = units.iter().map(|units| {
                    let mut dwarf = sections.borrow(reader);
                    dwarf.debug_info = reader(units).into();
                    dwarf.make_dwo(parent);
                    narrow(dwarf, id)
                });
                found.find_map(Result::transpose).transpose()
            }
        }
    }
}

/// Leaves only the unit with this id, since addr2line takes the first.
fn narrow(mut dwarf: Dwarf<'_>, id: DwoId) -> gimli::Result<Option<Dwarf<'_>>> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let found = match header.type_() {
            UnitType::SplitCompilation(found) => Some(found),
            // Before DWARF 5, the id was an attribute.
            UnitType::Compilation => dwarf.unit(header)?.dwo_id,
            _ => None,
        };
        if found == Some(id)
            && let Some(offset) = header.debug_info_offset()
        {
            // Damage is better met here, where the file can be named.
            let unit = dwarf.unit(header)?;
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                if let Some(entry) = entries.read_abbreviation()? {
                    entries.skip_attributes(entry.attributes())?;
                }
            }
            let units = gimli::Section::reader(&dwarf.debug_info).range_from(offset.0..);
            dwarf.debug_info = units.range_to(..header.length_including_self()).into();
            return Ok(Some(dwarf));
        }
    }
    Ok(None)
}

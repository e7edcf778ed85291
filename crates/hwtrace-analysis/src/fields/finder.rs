//! From a load or a store to the member that it touched.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hwtrace::abi::{Attr, PmuType, SampleType};
use hwtrace::symbols::{self, Binary, LinkAddress, Types};
use hwtrace::{Address, FileKind, MappedFile, Recording, Row};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::field::Field;
use super::tracker;
use crate::cache::Cache;
use crate::profile::group::data_address;

const PAGE_SIZE: u64 = 4096;

/// The number of a [`Field`], which depends on the order in which they were met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FieldId {
    index: u32,
    has_member: bool,
    is_plain_byte: bool,
}

impl FieldId {
    pub(super) fn index(self) -> usize {
        self.index as usize
    }
}

/// A binary as it was loaded. Its data lies as far from its link addresses as its code does.
#[derive(Clone, Copy)]
struct Image {
    binary: u32,
    bias: u64,
}

/// What holds for all accesses by one instruction.
#[derive(Clone, Copy, Default)]
struct Plan {
    field: Option<FieldId>,
    /// Its own binary, and the first address and the length of that in memory.
    image: Option<Image>,
    start: u64,
    length: u64,
}

/// Names the member that each load or store touched, from its binary's DWARF.
///
/// Static data goes by its address. The heap and the stack go by the registers that make up the
/// address, on arm64 and x86-64. A clone is for another thread, and shares what has been read.
///
/// ```
/// # use hwtrace_testkit::{Story, Task, op, typed};
/// # let (app, mut story) = (typed(0x10_0000, 1, 1), Story::default());
/// # story.map(Task::process(10), &app).at(10).switch_in(Task::process(10));
/// # story.spe(op::store(app.address("walk0") + 4, 0x7000_000c));
/// # let on_disk = story.finish().write();
/// # let binaries = hwtrace::Finder::new().symfs(on_disk.symfs());
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(binaries);
/// let mut finder = hwtrace_analysis::FieldFinder::new(&recording);
/// let field = recording.rows().find_map(|row| finder.field(&row)).unwrap();
/// assert_eq!(field.to_string(), "node.at.y");
/// # Ok::<(), hwtrace::Error>(())
/// ```
pub struct FieldFinder<'r> {
    recording: &'r Recording<'r>,
    shared: Arc<Mutex<Shared<'r>>>,
    /// By event: whether a sample's address is that of the instruction which made the access.
    is_exact: Arc<[bool]>,
    /// Where any process had a program or a library, in order. Most data lies elsewhere.
    programs: Arc<[Range<u64>]>,
    plans: Cache<Address, Plan>,
    mapped_pages: Cache<Address, Option<Image>>,
    /// By binary and link page: the start of an array that fills the page, and its elements' size.
    arrays: Cache<(u32, u64), Option<(u64, u64)>>,
    statics: Cache<(u32, u64), Option<FieldId>>,
}

impl<'r> FieldFinder<'r> {
    /// A finder for this recording's rows. It reads DWARF as that is needed.
    pub fn new(recording: &'r Recording<'r>) -> Self {
        let events = recording.data().events().iter().zip(recording.event_names());
        let mappings = recording.timeline().mappings().filter(|it| is_program(it.file()));
        let ranges = mappings.map(|it| it.start()..it.start().saturating_add(it.length()));
        let mut programs = Vec::from_iter(ranges);
        programs.sort_unstable_by_key(|range| range.start);
        programs.dedup_by(|next, first| {
            let overlaps = next.start <= first.end;
            first.end = if overlaps { first.end.max(next.end) } else { first.end };
            overlaps
        });
        Self {
            recording,
            shared: Arc::default(),
            is_exact: events.map(|(event, name)| is_exact(&event.attr, name)).collect(),
            programs: programs.into(),
            plans: Cache::new(),
            mapped_pages: Cache::new(),
            arrays: Cache::new(),
            statics: Cache::new(),
        }
    }

    /// The member that an SPE record or a sample touched, if that can be known.
    pub fn field(&mut self, row: &Row) -> Option<Field> {
        let id = self.id(row)?;
        Some(self.named(id))
    }

    pub(crate) fn named(&self, id: FieldId) -> Field {
        lock(&self.shared).fields[id.index as usize].clone()
    }

    /// Whether all samples with a data address are at the instruction that made the access.
    ///
    /// Those of an event that may skid name only static data.
    pub fn is_precise(&self) -> bool {
        let events = self.recording.data().events().iter().zip(self.recording.sample_counts());
        events.zip(&*self.is_exact).all(|((event, &samples), &is_exact)| {
            is_exact || samples == 0 || !event.attr.sample_type.contains(SampleType::ADDR)
        })
    }

    #[inline]
    pub(crate) fn id(&mut self, row: &Row) -> Option<FieldId> {
        let is_exact =
            row.as_sample().is_none_or(|it| it.event().is_some_and(|event| self.is_exact[event]));
        self.id_at(row.ip(), data_address(row)?, is_exact)
    }

    #[inline]
    pub(crate) fn id_at(
        &mut self,
        ip: Option<Address>,
        address: Address,
        is_exact: bool,
    ) -> Option<FieldId> {
        let plan = |ip| {
            self.plans
                .memo(ip, |ip| lock(&self.shared).plan(self.recording, ip).unwrap_or_default())
        };
        let Plan { field, image, start, length } = ip.map(plan).unwrap_or_default();
        let by_code = field.filter(|_| is_exact);
        let image = match by_code {
            _ if address.value().wrapping_sub(start) < length => image,
            Some(FieldId { has_member: true, .. }) => None,
            _ => self.mapped_image(address),
        };
        let by_address = image.and_then(|it| self.static_field(it, address));
        // A static array of bytes may be a pool of objects.
        match (by_address, by_code) {
            (Some(FieldId { is_plain_byte: true, .. }), Some(FieldId { has_member: true, .. })) => {
                by_code
            }
            _ => by_address.or(by_code),
        }
    }

    #[inline]
    fn mapped_image(&mut self, address: Address) -> Option<Image> {
        let next = self.programs.partition_point(|range| range.end <= address.value());
        self.programs.get(next).filter(|range| range.start <= address.value())?;
        self.mapped_pages.memo(address.with_value(address.value() & !(PAGE_SIZE - 1)), |page| {
            let file = self.recording.timeline().mapping(page)?.file();
            let location = is_program(file).then(|| self.recording.locate(page))??;
            let bias = page.value().wrapping_sub(location.link_address()?.0);
            Some(Image { binary: lock(&self.shared).number(location.binary()?)?, bias })
        })
    }

    #[inline]
    fn static_field(&mut self, Image { binary, bias }: Image, address: Address) -> Option<FieldId> {
        let address = address.value().wrapping_sub(bias);
        let find_array = |(_, page)| lock(&self.shared).readers[binary as usize].array_over(page);
        // The elements of a large array would not fit in memory.
        let first = match self.arrays.memo((binary, address & !(PAGE_SIZE - 1)), find_array) {
            Some((start, each)) => start + (address - start) % each,
            None => address,
        };
        self.statics.memo((binary, first), |_| {
            let mut shared = lock(&self.shared);
            let types = &mut shared.readers[binary as usize].types;
            let (ty, offset) = types.static_at(LinkAddress(first))?;
            let field = types.field(ty, offset, 0)?;
            Some(shared.id(binary, field))
        })
    }
}

impl Clone for FieldFinder<'_> {
    fn clone(&self) -> Self {
        Self {
            recording: self.recording,
            shared: self.shared.clone(),
            is_exact: self.is_exact.clone(),
            programs: self.programs.clone(),
            plans: Cache::new(),
            mapped_pages: Cache::new(),
            arrays: Cache::new(),
            statics: Cache::new(),
        }
    }
}

impl fmt::Debug for FieldFinder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FieldFinder").finish_non_exhaustive()
    }
}

fn is_program(file: &MappedFile) -> bool {
    file.kind() == FileKind::User && file.is_executable()
}

/// PEBS gives the instruction itself only from a precision of 2. IBS and page faults always do.
fn is_exact(attr: &Attr, name: &str) -> bool {
    attr.precise_ip >= 2 || attr.pmu == PmuType::SOFTWARE || name.starts_with("ibs_op")
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All that has been read. Each answer is worked out once, so threads seldom wait for it.
#[derive(Default)]
struct Shared<'r> {
    /// By the binary's place in memory. One without DWARF has none.
    numbers: FxHashMap<usize, Option<u32>>,
    readers: Vec<Reader<'r>>,
    fields: IndexSet<Field, FxBuildHasher>,
    by_type: FxHashMap<(u32, symbols::Field), FieldId>,
}

impl<'r> Shared<'r> {
    fn number(&mut self, binary: &'r Binary) -> Option<u32> {
        *self.numbers.entry(std::ptr::from_ref(binary).addr()).or_insert_with(|| {
            self.readers.push(Reader {
                types: binary.types()?,
                read: Default::default(),
                accesses: Default::default(),
            });
            Some(self.readers.len() as u32 - 1)
        })
    }

    fn plan(&mut self, recording: &'r Recording<'r>, ip: Address) -> Option<Plan> {
        let location = recording.locate(ip)?;
        let (binary, address) = (location.binary()?, location.link_address()?);
        let number = self.number(binary)?;
        let field = self.readers[number as usize].access(binary, address);
        let image = Image { binary: number, bias: ip.value().wrapping_sub(address.0) };
        let Range { start, end } = binary.extent().unwrap_or(address..address);
        Some(Plan {
            field: field.map(|field| self.id(number, field)),
            image: Some(image),
            start: start.0.wrapping_add(image.bias),
            length: end.0 - start.0,
        })
    }

    fn id(&mut self, binary: u32, field: symbols::Field) -> FieldId {
        *self.by_type.entry((binary, field)).or_insert_with(|| {
            let named = Field::new(&mut self.readers[binary as usize].types, field);
            let has_member = named.member().is_some();
            let is_plain_byte = !has_member && named.size() == Some(1);
            let (index, _) = self.fields.insert_full(named);
            FieldId { index: index as u32, has_member, is_plain_byte }
        })
    }
}

struct Reader<'r> {
    types: Types<'r>,
    /// The end of each range of code that has been read, by its start.
    read: BTreeMap<LinkAddress, LinkAddress>,
    accesses: FxHashMap<u64, symbols::Field>,
}

impl Reader<'_> {
    fn access(&mut self, binary: &Binary, address: LinkAddress) -> Option<symbols::Field> {
        let is_read =
            self.read.range(..=address).next_back().is_some_and(|(_, &end)| address < end);
        if !is_read {
            let function = self.types.function(address)?;
            self.read.extend(function.code().iter().map(|range| (range.start, range.end)));
            self.accesses.extend(tracker::accesses(binary, &mut self.types, &function)?);
        }
        self.accesses.get(&address.0).copied()
    }

    fn array_over(&mut self, page: u64) -> Option<(u64, u64)> {
        let (ty, offset) = self.types.static_at(LinkAddress(page))?;
        let element = self.types.field(ty, 0, 0)?.ty();
        let each = self.types.size(element).filter(|&each| each > 0)?;
        (self.types.size(ty)? - offset >= PAGE_SIZE).then_some((page - offset, each))
    }
}

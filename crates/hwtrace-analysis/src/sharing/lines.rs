//! Which cache line an address lies in, whichever process touched it.

use hwtrace::{Address, Pid, Recording, Timeline};

const USUAL_LINE_BYTES: u32 = 64;
/// Sets the owners that are shared memory apart from those that are processes.
const SHARED: u64 = 1 << 63;

/// A line of a process's memory, of the kernel's, or of a file or segment that is mapped as shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Line {
    /// The address, or the offset in the shared memory.
    pub(super) start: u64,
    pub(super) owner: u64,
}

/// The recorded machine's cache lines.
pub(crate) struct Lines<'r> {
    pub(crate) mask: u64,
    timeline: &'r Timeline,
    /// The owner, the offset, the length and the address of each mapping of shared memory, in order.
    shared: Vec<[u64; 4]>,
}

impl<'r> Lines<'r> {
    pub(crate) fn of(recording: &'r Recording<'_>) -> Self {
        let stated = recording.data().metadata().cache_line_size;
        let bytes = stated.filter(|size| size.is_power_of_two() && (16..=1024).contains(size));
        let (mask, timeline) =
            (u64::from(bytes.unwrap_or(USUAL_LINE_BYTES)).wrapping_neg(), recording.timeline());
        let mappings = timeline.mappings();
        let mut shared = Vec::from_iter(mappings.filter_map(|it| {
            Some([SHARED | it.shared_id()?, it.offset(), it.length(), it.start()])
        }));
        shared.sort_unstable();
        shared.dedup();
        Self { mask, timeline, shared }
    }

    #[inline]
    pub(crate) fn at(&self, address: Address, pid: Option<Pid>) -> Line {
        if !self.shared.is_empty()
            && let Some(mapping) = self.timeline.mapping(address)
            && let Some(id) = mapping.shared_id()
        {
            let offset = mapping.offset().wrapping_add(address.value() - mapping.start());
            return Line { start: offset & self.mask, owner: SHARED | id };
        }
        let pid = pid.filter(|_| !address.is_kernel()).unwrap_or(Pid::NONE);
        Line { start: address.value() & self.mask, owner: pid.0.into() }
    }

    /// Every address at which a process may have touched a line.
    pub(crate) fn addresses(&self, line: Line) -> impl Iterator<Item = u64> {
        let first = self.shared.partition_point(|&[owner, ..]| owner < line.owner);
        let mappings = self.shared[first..].iter().take_while(move |it| it[0] == line.owner);
        let mapped = mappings.filter_map(move |&[_, offset, length, start]| {
            let distance = line.start.checked_sub(offset & self.mask).filter(|&it| it < length)?;
            Some(start.wrapping_add(distance))
        });
        mapped.chain((line.owner & SHARED == 0).then_some(line.start))
    }
}

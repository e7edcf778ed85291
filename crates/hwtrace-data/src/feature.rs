//! The optional sections, and the strings and lists that they are made of.

use hwtrace_abi::{Attr, Encoder, Error, EventId, Reader};

use crate::{Event, Metadata, limits};

hwtrace_abi::constants! {
    /// The number of an optional section: perf's `HEADER_*`, then simpleperf's, then hiperf's.
    Feature(u64) {
        TRACING_DATA = 1,
        BUILD_ID = 2,
        HOSTNAME = 3,
        OSRELEASE = 4,
        VERSION = 5,
        ARCH = 6,
        NRCPUS = 7,
        CPUDESC = 8,
        CPUID = 9,
        TOTAL_MEM = 10,
        CMDLINE = 11,
        EVENT_DESC = 12,
        CPU_TOPOLOGY = 13,
        NUMA_TOPOLOGY = 14,
        BRANCH_STACK = 15,
        PMU_MAPPINGS = 16,
        GROUP_DESC = 17,
        AUXTRACE = 18,
        STAT = 19,
        CACHE = 20,
        SAMPLE_TIME = 21,
        MEM_TOPOLOGY = 22,
        CLOCKID = 23,
        DIR_FORMAT = 24,
        BPF_PROG_INFO = 25,
        BPF_BTF = 26,
        COMPRESSED = 27,
        CPU_PMU_CAPS = 28,
        CLOCK_DATA = 29,
        HYBRID_TOPOLOGY = 30,
        PMU_CAPS = 31,
        CPU_DOMAIN_INFO = 32,
        E_MACHINE = 33,
        CLN_SIZE = 34,
        SIMPLEPERF_FILE = 128,
        SIMPLEPERF_META_INFO = 129,
        SIMPLEPERF_DEBUG_UNWIND = 130,
        SIMPLEPERF_DEBUG_UNWIND_FILE = 131,
        SIMPLEPERF_FILE2 = 132,
        SIMPLEPERF_ETM_BRANCH_LIST = 133,
        SIMPLEPERF_INIT_MAP = 134,
        HIPERF_FILES_SYMBOL = 192,
    }
}

/// Reads bytes that follow their 32-bit length.
pub(crate) fn read_sized<'a>(r: &mut Reader<'a>) -> Result<Reader<'a>, Error> {
    let length = r.u32("length")?;
    Ok(Reader::new(r.bytes(length.into(), "string")?, r.endian()))
}

pub(crate) fn read_string(r: &mut Reader<'_>) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(read_sized(r)?.string()).into_owned())
}

pub(crate) fn write_string(string: &str, out: &mut Encoder<'_>) {
    let length = (string.len() + 1).next_multiple_of(64);
    out.u32(length as u32).padded(string.as_bytes(), length);
}

/// Refuses a list that is longer than any real one.
pub(crate) fn check_length(length: usize) -> Result<(), Error> {
    match length {
        ..=limits::LIST_ITEMS => Ok(()),
        _ => Err(Error::TooMany { items: "items", limit: limits::LIST_ITEMS }),
    }
}

/// Reads items that follow their count.
pub(crate) fn read_list<'a, T>(
    r: &mut Reader<'a>,
    mut item: impl FnMut(&mut Reader<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let count = r.u32("count")?;
    check_length(count as usize)?;
    (0..count).map(|_| item(r)).collect()
}

/// Reads the EVENT_DESC section, for each event's first id and its name.
pub(crate) fn read_event_names(mut r: Reader<'_>) -> Result<Vec<(Option<EventId>, String)>, Error> {
    let (count, attr_size) = (r.u32("count")?, r.u32("attr size")?);
    check_length(count as usize)?;
    let mut event = || {
        r.bytes(attr_size.into(), "attr")?;
        let (ids, name) = (r.u32("id count")?, read_string(&mut r)?);
        Ok((r.words(ids.into(), "ids")?.get(0).map(EventId), name))
    };
    (0..count).map(|_| event()).collect()
}

pub(crate) fn write_event_names(events: &[Event], metadata: &Metadata, out: &mut Encoder<'_>) {
    let size = attr_size(events);
    out.u32(events.len() as u32).u32(size as u32);
    for event in events {
        event.attr.encode(size, out);
        write_string(&event.display_name(metadata), out.u32(event.ids.len() as u32));
        out.words(event.ids.iter().map(|id| id.0));
    }
}

/// The one size at which all these events' attrs are written.
pub(crate) fn attr_size(events: &[Event]) -> usize {
    events.iter().map(|event| event.attr.size()).max().unwrap_or(Attr::MIN_SIZE)
}

//! The EVENT_DESC section, which names the events (`write_event_desc` in perf's `util/header.c`).

use hwtrace_abi::{Attr, Encoder, Error, EventId, Reader};

use crate::encoding::{check_length, read_string, write_string};
use crate::{Event, Metadata};

/// Reads each event's first id and its name.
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

//! What each file of a recording starts with.

use std::io::{self, Write};

use hwtrace_abi::{EventId, Pid};
use hwtrace_data::{AuxInfo, Descriptor, Header, Writer};
use hwtrace_symbols::BuildId;
use hwtrace_time::Conversion;

use crate::existing::{Existing, KernelLayout};

#[derive(Debug)]
pub(crate) struct Preamble {
    pub(crate) header: Header,
    pub(crate) descriptors: Vec<Descriptor>,
    pub(crate) conversion: Option<Conversion>,
    pub(crate) aux_info: Option<AuxInfo>,
    pub(crate) kernel: Option<(KernelLayout, Option<BuildId>)>,
    pub(crate) maps_data: bool,
}

impl Preamble {
    /// Writes all that follows the header, with these processes as they are now.
    pub(crate) fn write(
        &self,
        mut existing: Existing<'_, impl Write>,
        processes: &[Pid],
    ) -> io::Result<()> {
        self.write_tool_records(existing.writer())?;
        self.kernel.iter().try_for_each(|(layout, id)| existing.kernel(layout, *id))?;
        processes.iter().try_for_each(|&pid| existing.process(pid, self.maps_data))
    }

    fn write_tool_records(&self, writer: &mut Writer<impl Write>) -> io::Result<()> {
        self.conversion.iter().try_for_each(|conversion| writer.time_conversion(conversion))?;
        writer.descriptors(&self.descriptors)?;
        self.aux_info.iter().try_for_each(|info| writer.aux_info(info))
    }

    /// The id under which the header lists an event that writes to this ring.
    pub(crate) fn id_of(&self, event: usize, ring: u32) -> Option<EventId> {
        let in_ring = self.descriptors.iter().filter(|it| it.buffer == ring);
        in_ring.map(|it| it.id).find(|id| self.header.events[event].ids.contains(id))
    }
}

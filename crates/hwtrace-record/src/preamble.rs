//! What each file of a recording starts with.

use std::io::{self, Write};

use hwtrace_abi::{EventId, Pid};
use hwtrace_data::{AuxInfo, Descriptor, Header, Writer};
use hwtrace_symbols::BuildId;
use hwtrace_time::Conversion;

use crate::synthesize::{KernelLayout, Synthesizer};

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
        mut synthesizer: Synthesizer<'_, impl Write>,
        processes: &[Pid],
    ) -> io::Result<()> {
        self.write_tool_records(synthesizer.writer())?;
        if let Some((layout, id)) = &self.kernel {
            synthesizer.kernel(layout, *id)?;
        }
        for &pid in processes {
            synthesizer.process(pid, self.maps_data)?;
        }
        Ok(())
    }

    fn write_tool_records(&self, writer: &mut Writer<impl Write>) -> io::Result<()> {
        if let Some(conversion) = &self.conversion {
            writer.time_conversion(conversion)?;
        }
        writer.descriptors(&self.descriptors)?;
        if let Some(info) = &self.aux_info {
            writer.aux_info(info)?;
        }
        Ok(())
    }

    /// The id under which the header lists an event that writes to this ring.
    pub(crate) fn id_of(&self, event: usize, ring: u32) -> Option<EventId> {
        let in_ring = self.descriptors.iter().filter(|it| it.buffer == ring);
        in_ring.map(|it| it.id).find(|id| self.header.events[event].ids.contains(id))
    }
}

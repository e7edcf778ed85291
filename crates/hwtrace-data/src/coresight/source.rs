/// The id under which a CPU's trace lies in its sink's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TraceSource {
    /// The id, from 0x01 to 0x6f.
    pub trace_id: u8,
    /// The sink's number in the PMU's `sinks/`. Where it is given, ids are unique only within a sink.
    pub sink: Option<u32>,
    /// Whether the kernel reported the id. If not, it is what the recording tool expected.
    pub is_reported: bool,
}

impl TraceSource {
    /// Reads the word of an AUX_OUTPUT_HW_ID record, unless its major version is unknown.
    pub fn from_hardware_id(word: u64) -> Option<Self> {
        let (major, minor) = (word >> 60, word >> 56 & 0xf);
        let trace_id = valid_id(word & 0xff).filter(|_| major == 0)?;
        Some(Self { trace_id, sink: (minor > 0).then_some((word >> 8) as u32), is_reported: true })
    }
}

pub(super) fn valid_id(id: u64) -> Option<u8> {
    (0x01..=0x6f).contains(&id).then_some(id as u8)
}

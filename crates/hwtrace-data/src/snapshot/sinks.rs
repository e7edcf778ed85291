/// How a snapshot's buffers are packed, and into which each of its tracers wrote.
#[derive(Debug, Default)]
pub(crate) struct SinkMap {
    pub(crate) is_formatted: Vec<bool>,
    pub(crate) sinks: Vec<u32>,
}

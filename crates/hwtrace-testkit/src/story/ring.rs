//! A trace buffer.

#[derive(Debug, Default)]
pub(super) struct Ring {
    pub(super) index: u32,
    /// All that the hardware ever wrote.
    pub(super) stream: Vec<u8>,
    /// How much of that AUX records have told of.
    pub(super) reported: usize,
    /// How much of it the recorder is done with.
    pub(super) consumed: usize,
}

impl Ring {
    pub(super) fn has_unreported(&self) -> bool {
        self.reported < self.stream.len()
    }
}

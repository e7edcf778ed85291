use core::fmt;

/// The number by which frames name a source of trace. It prints as `0x10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(u8);

impl TraceId {
    /// The id, if a source may have it. 0 marks filler, and those from 0x70 are reserved.
    pub const fn new(id: u8) -> Option<Self> {
        if matches!(id, 0x01..=0x6f) { Some(Self(id)) } else { None }
    }

    /// The number.
    pub const fn get(self) -> u8 {
        self.0
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#04x}", self.0)
    }
}

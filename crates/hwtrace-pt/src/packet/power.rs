//! The payloads that tell of the core's speed and sleep. Each keeps its reserved bits.

/// A CBR packet's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CoreRatio(pub u16);

impl CoreRatio {
    /// The core's clock over the bus's.
    pub fn ratio(self) -> u8 {
        self.0 as u8
    }
}

/// An MWAIT packet's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaitRequest(pub u64);

impl WaitRequest {
    /// The instruction's EAX, which names the state that it asks for.
    pub fn hints(self) -> u8 {
        self.0 as u8
    }

    /// The low two bits of its ECX.
    pub fn extensions(self) -> u8 {
        (self.0 >> 32) as u8 & 3
    }
}

/// A PWRE packet's payload. States are numbered as for MWAIT, so that 0 is C1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PowerEntry(pub u16);

impl PowerEntry {
    /// Whether the hardware chose to sleep, and no instruction asked it to.
    pub fn is_by_hardware(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// The C-state.
    pub fn state(self) -> u8 {
        (self.0 >> 12) as u8
    }

    /// Its sub-state.
    pub fn sub_state(self) -> u8 {
        (self.0 >> 8) as u8 & 0xf
    }
}

/// A PWRX packet's payload, of 40 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PowerExit(pub u64);

impl PowerExit {
    /// The deepest C-state that the core reached.
    pub fn deepest_state(self) -> u8 {
        self.0 as u8 & 0xf
    }

    /// The one that it woke from.
    pub fn last_state(self) -> u8 {
        self.0 as u8 >> 4
    }

    /// Why it woke, as four flags.
    pub fn wake_reason(self) -> u8 {
        (self.0 >> 8) as u8 & 0xf
    }
}

//! The registers that decoding depends on (Arm ARM, "Decompression information").

use crate::Context;

/// No tracer speculates nearly so deep, and the elements in doubt are held in memory.
const DEEPEST_SPECULATION: u32 = 4096;

/// How a tracer was built and set up, which its packets do not say. Registers tell it.
///
/// The default is an ETMv4 with no speculation, a context id of 4 bytes and a VMID of 1.
///
/// ```
/// let ete = hwtrace_etm::Config::new()
///     .register("TRCDEVARCH", 0x4770_5a13)
///     .register("TRCIDR2", 0xd000_1088)
///     .register("TRCCONFIGR", 0x8081);
/// assert!(ete.is_ete() && ete.has_thread_in_vmid());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    configr: u32,
    idr0: u32,
    idr1: u32,
    idr2: u32,
    idr8: u32,
    devarch: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// The default.
    pub fn new() -> Self {
        Self { configr: 0, idr0: 1 << 29, idr1: 0x400, idr2: 0x488, idr8: 0, devarch: 0 }
    }

    /// Takes in TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8 or TRCDEVARCH. Others change nothing.
    pub fn register(mut self, name: &str, value: u64) -> Self {
        let register = match name {
            "TRCCONFIGR" => &mut self.configr,
            "TRCIDR0" => &mut self.idr0,
            "TRCIDR1" => &mut self.idr1,
            "TRCIDR2" => &mut self.idr2,
            "TRCIDR8" => &mut self.idr8,
            "TRCDEVARCH" => &mut self.devarch,
            _ => return self,
        };
        *register = value as u32;
        self
    }

    /// Whether the tracer is an ETE, and not an ETMv4.
    pub fn is_ete(self) -> bool {
        self.devarch & 0xffff == 0x5a13 || self.idr1 >> 4 & 0xff == 0xff
    }

    /// Whether it writes timestamps.
    pub fn has_timestamps(self) -> bool {
        is_set(self.configr, 11)
    }

    /// Whether it traces CONTEXTIDR_EL2 as the VMID, which is where a kernel at EL2 names the thread.
    pub fn has_thread_in_vmid(self) -> bool {
        self.traces_vmid() && is_set(self.configr, 15)
    }

    /// The id by which Linux names the thread in a context.
    pub fn thread(self, context: Context) -> Option<u32> {
        if self.has_thread_in_vmid() { context.vmid } else { context.context_id }
    }

    pub(crate) fn traces_vmid(self) -> bool {
        is_set(self.configr, 7)
    }

    /// Whether conditional instructions other than branches are traced.
    pub(crate) fn traces_conditionals(self) -> bool {
        self.configr >> 8 & 7 != 0
    }

    /// Whether loads or stores are P0 instructions, as data trace needs them to be.
    pub(crate) fn traces_data(self) -> bool {
        self.configr >> 1 & 3 != 0
    }

    /// Whether cycle counts commit elements too (TRCIDR0.COMMOPT).
    pub(crate) fn cycles_commit(self) -> bool {
        !is_set(self.idr0, 29)
    }

    pub(crate) fn context_id_bytes(self) -> usize {
        (self.idr2 as usize >> 5 & 0x1f).min(4)
    }

    pub(crate) fn vmid_bytes(self) -> usize {
        (self.idr2 as usize >> 10 & 0x1f).min(4)
    }

    pub(crate) fn max_speculation(self) -> u32 {
        self.idr8.min(DEEPEST_SPECULATION)
    }
}

#[cfg(feature = "flow")]
impl Config {
    pub(crate) fn traces_context_id(self) -> bool {
        is_set(self.configr, 6)
    }

    pub(crate) fn has_return_stack(self) -> bool {
        is_set(self.configr, 12)
    }

    /// TRCIDR0.COMMTRANS.
    pub(crate) fn transaction_start_is_p0(self) -> bool {
        !is_set(self.idr0, 30)
    }

    /// TRCIDR2.WFXMODE.
    pub(crate) fn waits_are_p0(self) -> bool {
        is_set(self.idr2, 31)
    }
}

fn is_set(register: u32, bit: u32) -> bool {
    register >> bit & 1 == 1
}

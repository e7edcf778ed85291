bitflags::bitflags! {
    /// Faults of some CPUs whose cure would misread the trace of others, under Intel's names.
    ///
    /// Other faults can be told from the trace itself, and are always worked around: a FUP before
    /// TIP.PGE (BDM70, APL12), a FUP or a TIP.PGD too few or too many after an overflow (SKD010,
    /// APL11), and TIP.PGD with no target at the edge of an address filter (SKL014).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Errata: u32 {
        /// A branch just before a transaction aborts may be given a wrong target.
        const BDM64 = 1 << 0;
        /// An OVF may overwrite all but the first byte of a CYC.
        const SKD007 = 1 << 1;
        /// A VM entry that stops tracing may look like an interrupt.
        const SKD022 = 1 << 2;
        /// A TMA may be garbled, and a byte too long.
        const SKZ84 = 1 << 3;
    }
}

impl Errata {
    /// Those of an Intel CPU, by the family and model that `/proc/cpuinfo` shows.
    pub fn of(family: u32, model: u32) -> Self {
        match (family, model) {
            // Broadwell.
            (6, 0x3d | 0x47 | 0x4f | 0x56) => Self::BDM64,
            // Skylake to Comet Lake clients.
            (6, 0x4e | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => Self::SKD007 | Self::SKD022,
            // Servers from Skylake on.
            (6, 0x55 | 0x6a | 0x6c | 0x8f | 0xad | 0xae | 0xcf) | (0x13, 1) => {
                Self::SKD022 | Self::SKZ84
            }
            // Clients from Cannon Lake to Rocket Lake, and the hybrids.
            (6, 0x66 | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7 | 0xa8)
            | (6, 0x97 | 0x9a | 0xaa | 0xac | 0xb5 | 0xb7 | 0xba | 0xbd | 0xbf)
            | (6, 0xc5 | 0xc6 | 0xcc) => Self::SKD022,
            _ => Self::empty(),
        }
    }
}

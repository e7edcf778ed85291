//! All that differs between architectures.

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Arch {
    Aarch64,
    Riscv64,
    Armv7,
    S390x,
    #[value(name = "x86_64")]
    X86_64,
}

pub(super) struct Platform {
    pub(super) name: &'static str,
    /// Rust's name for the target.
    pub(super) rust: &'static str,
    /// The prefix of gcc's name.
    pub(super) gnu: &'static str,
    /// Debian's name for the architecture.
    pub(super) debian: &'static str,
    pub(super) user_emulator: Option<&'static str>,
    pub(super) guest: Option<Guest>,
}

/// An emulated machine, and what to expect of it.
pub(super) struct Guest {
    pub(super) emulator: &'static str,
    /// The Debian package that holds the emulator.
    pub(super) package: &'static str,
    /// The emulator's arguments that choose the board and the CPU.
    pub(super) board: &'static [&'static str],
    pub(super) console: &'static str,
    /// What to add to the board's device tree.
    pub(super) devices: Option<&'static str>,
    /// The kernel's own modules that the stand-ins need, in the order to load them.
    pub(super) drivers: &'static [&'static str],
    /// Modules of `guest/modules`, in the order to load them.
    pub(super) stand_ins: &'static [&'static str],
    /// The value of `HWTRACE_REQUIRE`.
    pub(super) promises: &'static str,
    /// Examples that must exit with 0.
    pub(super) examples: &'static [&'static str],
    /// Whether the tests must leave a recording for the host's perf.
    pub(super) must_leave_recordings: bool,
}

impl Platform {
    pub(super) fn gcc(&self) -> String {
        format!("{}-gcc", self.gnu)
    }
}

impl Arch {
    pub(super) fn platform(self) -> &'static Platform {
        match self {
            Self::Aarch64 => &AARCH64,
            Self::Riscv64 => &RISCV64,
            Self::Armv7 => &ARMV7,
            Self::S390x => &S390X,
            Self::X86_64 => &X86_64,
        }
    }
}

const AARCH64: Platform = Platform {
    name: "aarch64",
    rust: "aarch64-unknown-linux-gnu",
    gnu: "aarch64-linux-gnu",
    debian: "arm64",
    user_emulator: Some("qemu-aarch64"),
    guest: Some(Guest {
        emulator: "qemu-system-aarch64",
        package: "qemu-system-arm",
        // A core that has SPE in silicon, so that decoders know the CPU that recordings name.
        board: &["-machine", "virt", "-cpu", "neoverse-n1"],
        console: "ttyAMA0",
        devices: Some(include_str!("../../guest/coresight.dtsi")),
        drivers: &[
            "fs/configfs/configfs",
            "drivers/hwtracing/coresight/coresight",
            "drivers/hwtracing/coresight/coresight-funnel",
            "drivers/hwtracing/coresight/coresight-replicator",
        ],
        stand_ins: &["spe_standin", "cs_standin"],
        promises: "events,system,conversion,guest,counters,spe,coresight",
        examples: &["time_check", "spe_self", "sink_select", "region"],
        must_leave_recordings: true,
    }),
};

const RISCV64: Platform = Platform {
    name: "riscv64",
    rust: "riscv64gc-unknown-linux-gnu",
    gnu: "riscv64-linux-gnu",
    debian: "riscv64",
    user_emulator: Some("qemu-riscv64"),
    guest: Some(Guest {
        emulator: "qemu-system-riscv64",
        package: "qemu-system-riscv",
        board: &["-machine", "virt", "-cpu", "rv64", "-bios", "opensbi/generic/fw_dynamic.bin"],
        console: "ttyS0",
        devices: None,
        drivers: &[],
        stand_ins: &[],
        promises: "events,system,conversion,guest",
        examples: &["time_check"],
        must_leave_recordings: false,
    }),
};

const ARMV7: Platform = Platform {
    name: "armv7",
    rust: "armv7-unknown-linux-gnueabihf",
    gnu: "arm-linux-gnueabihf",
    debian: "armhf",
    user_emulator: Some("qemu-arm"),
    guest: None,
};

const S390X: Platform = Platform {
    name: "s390x",
    rust: "s390x-unknown-linux-gnu",
    gnu: "s390x-linux-gnu",
    debian: "s390x",
    user_emulator: Some("qemu-s390x"),
    guest: None,
};

const X86_64: Platform = Platform {
    name: "x86_64",
    rust: "x86_64-unknown-linux-gnu",
    gnu: "x86_64-linux-gnu",
    debian: "amd64",
    user_emulator: None,
    guest: Some(Guest {
        emulator: "qemu-system-x86_64",
        package: "qemu-system-x86",
        board: &["-machine", "q35", "-cpu", "max"],
        console: "ttyS0",
        devices: None,
        drivers: &[],
        stand_ins: &[],
        promises: "events,system,conversion,guest",
        examples: &["time_check"],
        must_leave_recordings: false,
    }),
};

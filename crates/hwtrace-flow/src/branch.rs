use core::fmt;

macro_rules! kinds {
    ($($variant:ident = $name:literal, $description:literal;)*) => {
        /// How control left a straight run of code.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum BranchKind {
            $(#[doc = concat!("`", $name, "`: ", $description, ".")] $variant,)*
        }

        impl BranchKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in rows, such as `indirect-call`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

kinds! {
    Conditional = "conditional", "a conditional jump that was taken, such as Jcc, LOOP, B.cond or CBZ";
    Jump = "jump", "a direct near JMP, or B";
    IndirectJump = "indirect-jump", "a near jump through a register or memory";
    Call = "call", "a direct near CALL, or BL";
    IndirectCall = "indirect-call", "a near call through a register or memory";
    Return = "return", "a near RET, or in AArch32 a jump to the link register or a pop of PC";
    FarJump = "far-jump", "a far JMP";
    FarCall = "far-call", "a far CALL";
    FarReturn = "far-return", "a far RET";
    Syscall = "syscall", "SYSCALL, SYSENTER, SVC, HVC or SMC";
    Sysret = "sysret", "SYSRET or SYSEXIT";
    SoftwareInterrupt = "software-interrupt", "INT, INT1 or INT3";
    Interrupt = "interrupt", "an interrupt, a fault or the driver came before the instruction";
    InterruptReturn = "interrupt-return", "IRET, UIRET, ERETS, ERETU, RSM, ERET or RFE";
    VmEntry = "vm-entry", "VMLAUNCH or VMRESUME";
    VmExit = "vm-exit", "a guest gave way to its host";
    Abort = "abort", "a transaction was rolled back";
    AddressSpace = "address-space", "a write to CR3 left the traced address space";
    TraceStart = "trace-start", "tracing began, or decoding resumed after a gap";
}

impl BranchKind {
    /// Whether it is a call instruction of any form.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall | Self::FarCall)
    }

    /// Whether it is a return instruction of any form.
    pub fn is_return(self) -> bool {
        matches!(self, Self::Return | Self::FarReturn)
    }

    /// Whether it came from outside, so that the instruction at its address did not run.
    pub fn is_asynchronous(self) -> bool {
        matches!(self, Self::Interrupt | Self::VmExit | Self::Abort)
    }
}

impl fmt::Display for BranchKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

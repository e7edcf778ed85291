use object::{Endianness, elf};

/// The length of a PLT stub, on the machines that have them here.
pub(super) const STUB_SIZE: u64 = 16;

/// An architecture, which sets a file's class and byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Machine {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    I386,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm. Functions are marked as Thumb code.
    Arm,
    /// 64-bit RISC-V.
    Riscv64,
    /// IBM Z: 64-bit and big-endian.
    S390x,
    /// PowerPC: 32-bit and big-endian.
    Ppc,
}

impl Machine {
    /// Every machine.
    pub const ALL: [Self; 7] =
        [Self::X86_64, Self::I386, Self::Aarch64, Self::Arm, Self::Riscv64, Self::S390x, Self::Ppc];

    pub(super) fn code(self) -> elf::Machine {
        match self {
            Self::X86_64 => elf::EM_X86_64,
            Self::I386 => elf::EM_386,
            Self::Aarch64 => elf::EM_AARCH64,
            Self::Arm => elf::EM_ARM,
            Self::Riscv64 => elf::EM_RISCV,
            Self::S390x => elf::EM_S390,
            Self::Ppc => elf::EM_PPC,
        }
    }

    pub(super) fn is_64(self) -> bool {
        !matches!(self, Self::I386 | Self::Arm | Self::Ppc)
    }

    pub(super) fn endian(self) -> Endianness {
        if matches!(self, Self::S390x | Self::Ppc) { Endianness::Big } else { Endianness::Little }
    }

    pub(super) fn order(self) -> hwtrace_abi::Endian {
        match self.endian() {
            Endianness::Little => hwtrace_abi::Endian::Little,
            Endianness::Big => hwtrace_abi::Endian::Big,
        }
    }

    pub(super) fn address_relocation(self) -> elf::RelocationType {
        match self {
            Self::X86_64 => elf::R_X86_64_64,
            Self::I386 => elf::R_386_32,
            Self::Aarch64 => elf::R_AARCH64_ABS64,
            Self::Arm => elf::R_ARM_ABS32,
            Self::Riscv64 => elf::R_RISCV_64,
            Self::S390x => elf::R_390_64,
            Self::Ppc => elf::R_PPC_ADDR32,
        }
    }

    /// The code at `address` that jumps through the GOT's `slot`, and the slot's relocation.
    pub(super) fn plt_stub(self, address: u64, slot: u64) -> (Vec<u8>, elf::RelocationType) {
        match self {
            Self::X86_64 => {
                let distance = (slot - (address + 6)) as u32;
                let code = [&[0xff, 0x25][..], &distance.to_le_bytes(), &[0xcc; 10]].concat();
                (code, elf::R_X86_64_JUMP_SLOT)
            }
            Self::Aarch64 => {
                let (pages, low) = (((slot >> 12) - (address >> 12)) as u32, slot as u32 & 0xfff);
                let adrp = 0x9000_0010 | (pages & 3) << 29 | (pages >> 2) << 5;
                let (ldr, add) = (0xf940_0211 | (low / 8) << 10, 0x9100_0210 | low << 10);
                let code = [adrp, ldr, add, 0xd61f_0220].map(u32::to_le_bytes).concat();
                (code, elf::R_AARCH64_JUMP_SLOT)
            }
            Self::Riscv64 => {
                let distance = (slot - address) as u32;
                let (auipc, ld) = (0xe17 | (distance + 0x800) & !0xfff, 0xe_3e03 | distance << 20);
                ([auipc, ld, 0xe_0367, 0x13].map(u32::to_le_bytes).concat(), elf::R_RISCV_JUMP_SLOT)
            }
            _ => panic!("imports are not supported on {self:?}"),
        }
    }

    /// The relocation that calls an indirect function's resolver.
    pub(super) fn indirect_relocation(self) -> elf::RelocationType {
        match self {
            Self::X86_64 => elf::R_X86_64_IRELATIVE,
            Self::Aarch64 => elf::R_AARCH64_IRELATIVE,
            Self::Riscv64 => elf::R_RISCV_IRELATIVE,
            _ => panic!("imports are not supported on {self:?}"),
        }
    }
}

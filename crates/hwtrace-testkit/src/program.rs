use crate::elf::{Elf, ElfBuilder, Machine};

const FUNCTION_SIZE: u64 = 0x100;
const KERNEL_BASE: u64 = 0xffff_8000_8000_0000;

/// A binary, with its path on the recorded machine and the place where it is loaded.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) path: String,
    pub(crate) elf: Elf,
    pub(crate) bias: u64,
    pub(crate) build_id: [u8; 4],
}

impl Program {
    /// A position-independent binary of these functions, which are 256 bytes each.
    pub fn new(path: &str, bias: u64, functions: &[&str]) -> Self {
        let elf = ElfBuilder::new(Machine::Aarch64).pie(true);
        Self::from_elf(path, bias, with_functions(elf, functions))
    }

    /// A `/vmlinux` of these functions, which runs `slide` bytes above its link addresses.
    pub fn kernel(slide: u64, functions: &[&str]) -> Self {
        let elf = ElfBuilder::new(Machine::Aarch64).base(KERNEL_BASE).label("_text");
        Self::from_elf("/vmlinux", slide, with_functions(elf, functions))
    }

    /// Any binary. It is given a build id that follows from its contents.
    pub fn from_elf(path: &str, bias: u64, elf: ElfBuilder) -> Self {
        let build_id = crc32fast::hash(elf.build().bytes()).to_be_bytes();
        Self { path: path.into(), elf: elf.build_id(&build_id).build(), bias, build_id }
    }

    /// The run-time address of a symbol.
    pub fn address(&self, symbol: &str) -> u64 {
        self.bias + self.elf.address(symbol)
    }

    /// The file.
    pub fn elf(&self) -> &Elf {
        &self.elf
    }
}

fn with_functions(elf: ElfBuilder, names: &[&str]) -> ElfBuilder {
    names.iter().fold(elf, |elf, name| elf.function(name, FUNCTION_SIZE))
}

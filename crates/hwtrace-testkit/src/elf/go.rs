//! A stripped Go program, with the `.gopclntab` of any release.

use gimli::leb128;
use object::elf;

use super::{Contents, Elf, ElfBuilder, Machine};

/// A program of three functions of 0x40 bytes each, from [`GoProgram::TEXT`] on.
///
/// They are `runtime.goexit`, `main.work` and `runtime.nanotime1`, which writes the stack pointer.
/// `main.work` makes a frame of 0x20 bytes at offset 8, and starts at `work.go:10`. From offset
/// 0x20 it is at `add.go:3`, in `main.add`, which was inlined at its start.
#[derive(Clone, Copy, Debug)]
pub struct GoProgram {
    /// It sets the size and the byte order of pointers.
    pub machine: Machine,
    /// The minor version: 2, 16, 18, 20 or 26.
    pub release: u8,
    /// Whether the table has a section of its own, as it does unless another linker made a PIE.
    pub has_section: bool,
    /// Whether pointers are zeros, and have their values in relocations. It needs x86-64.
    pub is_relocated: bool,
}

impl GoProgram {
    /// The address of the first function.
    pub const TEXT: u64 = 0x40_1000;
    /// Each release that changed the table's form.
    pub const RELEASES: [u8; 5] = [2, 16, 18, 20, 26];

    /// A program as Go's own linker makes it.
    pub fn new(machine: Machine, release: u8) -> Self {
        Self { machine, release, has_section: true, is_relocated: false }
    }

    /// Writes the file. The table has the address `pclntab`.
    pub fn build(self) -> Elf {
        let code = ElfBuilder::new(self.machine).contents(Contents::Stripped).padding(0xc0);
        let address = code.clone().variable("pclntab", 1).build().address("pclntab");
        let (bytes, position, relocations) = Default::default();
        let mut data = Data { program: self, address, bytes, position, relocations };
        data.write();
        let builder = code.data("pclntab", &data.bytes).binding(super::Binding::Local);
        let builder =
            builder.section(".go.buildinfo", b"Go").section(".rela.dyn", &data.relocations);
        builder.data_section(if self.has_section { ".gopclntab" } else { ".data.rel.ro" }).build()
    }
}

/// Where the parts are, counting from the header.
const NAMES: u64 = 0x100;
const UNITS: u64 = 0x180;
const FILES: u64 = 0x1a0;
const VALUES: u64 = 0x1c0;
const FUNCTIONS: u64 = 0x200;
const GO_FUNC: u64 = 0x480;
const MODULE: u64 = 0x500;

struct Data {
    program: GoProgram,
    address: u64,
    bytes: Vec<u8>,
    position: usize,
    relocations: Vec<u8>,
}

impl Data {
    fn write(&mut self) {
        let release = self.program.release;
        // Up to 1.15, all offsets count from the header.
        let within = |part: u64| if release == 2 { part } else { 0 };
        let functab = self.header();
        self.at(NAMES)
            .extend(b"runtime.goexit\0\0main.work\0\0\0\0\0\0\0runtime.nanotime1\0main.add\0");
        self.at(UNITS);
        // The function's unit has files from the third on.
        let files = [within(FILES), within(FILES) + 8];
        self.numbers(4, if release == 2 { &[] } else { &[0, 0] });
        self.numbers(4, &files);
        self.at(FILES).extend(b"work.go\0add.go\0");
        let sp = self.values(VALUES + 1, &[(0, 8), (0x20, 0x38)]) + within(VALUES);
        let file = self.values(VALUES + 0x10, &[(0, 0x20), (1, 0x20)]) + within(VALUES);
        let line = self.values(VALUES + 0x20, &[(10, 0x20), (3, 0x20)]) + within(VALUES);
        let call = self.values(VALUES + 0x30, &[(-1, 0x20), (0, 0x20)]);

        self.at(functab);
        for index in 0..4 {
            self.entry(index);
            let offset = if index < 3 { 0x80 * (index + 1) + within(FUNCTIONS) } else { UNITS };
            self.numbers(if release >= 18 || index == 3 { 4 } else { self.word() }, &[offset]);
        }
        for (index, flag) in [(0, 1), (1, 0), (2, 2)] {
            self.at(FUNCTIONS + 0x80 * (index + 1));
            self.entry(index);
            self.numbers(4, &[within(NAMES) + 16 * index, 0, 0, sp, file, line, 4]);
            self.numbers(4, &[2, 9][..usize::from(release >= 16) + usize::from(release >= 20)]);
            self.numbers(1, &[0, flag, 0, 4]);
            self.numbers(4, &[0, 0, call, 0]);
            if release >= 18 {
                self.numbers(4, &[u64::MAX, u64::MAX, u64::MAX, 8]);
            } else {
                self.at((self.position as u64).next_multiple_of(self.word()));
                self.numbers(self.word(), &[0; 3]);
                self.pointer(self.address + GO_FUNC + 8);
            }
        }
        self.at(GO_FUNC + 8);
        self.numbers(4, if release >= 20 { &[0, 50, 4, 2] } else { &[0xffff, 0, 10, 50, 4] });
        self.module_data(functab);
    }

    /// Gives the offset of `functab`.
    fn header(&mut self) -> u64 {
        let (release, word) = (self.program.release, self.word());
        let magic = match release {
            2 => 0xffff_fffb,
            16 => 0xffff_fffa,
            18 => 0xffff_fff0,
            _ => 0xffff_fff1,
        };
        self.numbers(4, &[magic]);
        self.numbers(1, &[0, 0, self.quantum(), word]);
        self.numbers(word, &[3]);
        if release == 2 {
            return 8 + word;
        }
        self.numbers(word, &[2]);
        match release {
            16 => {}
            18 | 20 => self.pointer(GoProgram::TEXT),
            _ => self.numbers(word, &[0]),
        }
        self.numbers(word, &[NAMES, UNITS, FILES, VALUES, FUNCTIONS]);
        FUNCTIONS
    }

    fn module_data(&mut self, functab: u64) {
        let (release, address) = (self.program.release, self.address);
        let second = if release == 2 { (3, address + functab) } else { (1, address + NAMES) };
        let go_func = (if release == 18 { 38 } else { 40 }, address + GO_FUNC);
        let text = [(21, GoProgram::TEXT + 0xc0), (22, GoProgram::TEXT)];
        for (index, value) in [(0, address), second, text[0], text[1], go_func] {
            self.at(MODULE + index * self.word());
            self.pointer(value);
        }
    }

    /// Goes on writing at this offset, over whatever is there.
    fn at(&mut self, offset: u64) -> &mut Self {
        self.position = offset as usize;
        self
    }

    fn extend(&mut self, bytes: &[u8]) {
        let end = self.position + bytes.len();
        self.bytes.resize(end.max(self.bytes.len()), 0);
        self.bytes[self.position..end].copy_from_slice(bytes);
        self.position = end;
    }

    fn word(&self) -> u64 {
        if self.program.machine.is_64() { 8 } else { 4 }
    }

    fn quantum(&self) -> u64 {
        if matches!(self.program.machine, Machine::X86_64 | Machine::I386) { 1 } else { 4 }
    }

    fn numbers(&mut self, size: u64, numbers: &[u64]) {
        let order = self.program.machine.order();
        for &number in numbers {
            match size {
                1 => self.extend(&[number as u8]),
                4 => self.extend(&order.u32_bytes(number as u32)),
                _ => self.extend(&order.u64_bytes(number)),
            }
        }
    }

    fn pointer(&mut self, value: u64) {
        if self.program.is_relocated {
            let place = self.address + self.position as u64;
            let relocation = [place, elf::R_X86_64_RELATIVE.0.into(), value];
            self.relocations.extend(relocation.map(u64::to_le_bytes).as_flattened());
        }
        self.numbers(self.word(), &[if self.program.is_relocated { 0 } else { value }]);
    }

    fn entry(&mut self, index: u64) {
        match self.program.release {
            ..18 => self.pointer(GoProgram::TEXT + 0x40 * index),
            _ => self.numbers(4, &[0x40 * index]),
        }
    }

    /// Writes values, each with how many bytes it holds for, and gives their offset in `pctab`.
    fn values(&mut self, offset: u64, runs: &[(i64, u64)]) -> u64 {
        let (mut bytes, mut last) = (Vec::new(), -1);
        for &(value, length) in runs {
            let change = value - std::mem::replace(&mut last, value);
            leb128::write::unsigned(&mut bytes, (change << 1 ^ change >> 63) as u64).unwrap();
            leb128::write::unsigned(&mut bytes, length / self.quantum()).unwrap();
        }
        self.at(offset).extend(&bytes);
        offset - VALUES
    }
}

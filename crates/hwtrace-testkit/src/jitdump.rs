//! What a JIT compiler logs.

use hwtrace_abi::{Encoder, Endian};

/// Writes a `jit-PID.dump`, record by record. By default it is of x86-64, and begun at time 0.
#[derive(Clone, Debug)]
#[must_use]
pub struct JitDump {
    /// The byte order. Set it before the first record.
    pub endian: Endian,
    /// The header's `elf_mach`.
    pub machine: u32,
    /// The header's padding, by which V8 is known.
    pub padding: u32,
    /// The header's timestamp.
    pub timestamp: u64,
    /// Whether timestamps are of the CPU's counter.
    pub has_arch_timestamps: bool,
    /// The process that writes the next records.
    pub writer: u32,
    pid: u32,
    loads: u64,
    records: Vec<u8>,
}

impl JitDump {
    /// A dump with no records.
    pub fn new(pid: u32) -> Self {
        Self {
            endian: Endian::Little,
            machine: 62,
            padding: 0,
            timestamp: 0,
            has_arch_timestamps: false,
            writer: pid,
            pid,
            loads: 0,
            records: Vec::new(),
        }
    }

    /// JIT_CODE_LOAD. Functions are numbered from 0.
    pub fn load(mut self, time: u64, address: u64, name: &str, code: &[u8]) -> Self {
        let (pid, index) = (self.writer, self.loads);
        self.loads += 1;
        self.record(0, time, |out| {
            out.u32(pid).u32(pid).words([address, address, code.len() as u64, index]);
            out.bytes(name.as_bytes()).bytes(&[0]).bytes(code);
        })
    }

    /// JIT_CODE_MOVE, of the function with this number.
    pub fn moved(self, time: u64, index: u64, [from, to]: [u64; 2], size: u64) -> Self {
        let pid = self.writer;
        self.record(1, time, |out| _ = out.u32(pid).u32(pid).words([to, from, to, size, index]))
    }

    /// JIT_CODE_DEBUG_INFO. Each entry is an offset, a line, a discriminator and a file.
    pub fn lines(self, address: u64, entries: &[(u64, u32, u32, &[u8])]) -> Self {
        self.record(2, 0, |out| {
            out.words([address, entries.len() as u64]);
            for &(offset, line, discriminator, file) in entries {
                out.u64(address + offset).u32(line).u32(discriminator).bytes(file).bytes(&[0]);
            }
        })
    }

    /// JIT_CODE_UNWINDING_INFO, for the next load. The tables lie after its code, aligned to 8.
    pub fn unwinding(self, eh_frame: &[u8], eh_frame_hdr: &[u8]) -> Self {
        let size = (eh_frame.len() + eh_frame_hdr.len()) as u64;
        self.record(4, 0, |out| {
            out.words([size, eh_frame_hdr.len() as u64, size]).bytes(eh_frame).bytes(eh_frame_hdr);
        })
    }

    /// Any record.
    pub fn record(mut self, id: u32, time: u64, write: impl FnOnce(&mut Encoder<'_>)) -> Self {
        let mut body = Vec::new();
        write(&mut Encoder::new(&mut body, self.endian));
        let mut out = Encoder::new(&mut self.records, self.endian);
        out.u32(id).u32(16 + body.len() as u32).u64(time).bytes(&body);
        self
    }

    /// The file.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut out = Encoder::new(&mut bytes, self.endian);
        out.u32(0x4a69_5444).u32(1).u32(40).u32(self.machine).u32(self.padding).u32(self.pid);
        out.u64(self.timestamp).u64(self.has_arch_timestamps.into()).bytes(&self.records);
        bytes
    }
}

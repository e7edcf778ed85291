//! The side band and the samples.

use hwtrace_abi::{
    self as abi, Body, Comm, CpuMode, FileIdentity, ItraceStart, Lost, Misc, Mmap, MmapDetails,
    Sample, SwitchCpuWide,
};

use super::{Story, Task, setup};
use crate::Program;

const READ_AND_EXECUTE: u32 = 5;

/// What threads do.
impl Story {
    /// A thread takes a name.
    pub fn name(&mut self, task: Task, name: impl AsRef<[u8]>) -> &mut Self {
        self.comm(task, Misc::empty(), name.as_ref())
    }

    /// A process starts another program, and has no mappings until it makes new ones.
    pub fn exec(&mut self, task: Task, name: impl AsRef<[u8]>) -> &mut Self {
        self.comm(task, Misc::COMM_EXEC, name.as_ref())
    }

    /// A thread makes a thread or a process.
    pub fn fork(&mut self, parent: Task, child: Task) -> &mut Self {
        self.record(parent, Misc::empty(), Body::Fork(self.task_body(parent, child)))
    }

    /// A thread ends.
    pub fn exit(&mut self, task: Task) -> &mut Self {
        self.record(task, Misc::empty(), Body::Exit(self.task_body(Task::process(1), task)))
    }

    /// A process maps a program's code. The file goes into the recording's symfs.
    pub fn map(&mut self, task: Task, program: &Program) -> &mut Self {
        let (path, offset) = (program.path.as_bytes(), program.elf.text().offset);
        self.map_program(task, CpuMode::USER, program, path, offset)
    }

    /// The recorder lists the kernel's code. The file goes into the recording's symfs.
    pub fn map_kernel(&mut self, kernel: &Program) -> &mut Self {
        let (path, anchor) = (b"[kernel.kallsyms]_text", kernel.address("_text"));
        self.map_program(Task::NONE, CpuMode::KERNEL, kernel, path, anchor)
    }

    /// A process maps code of which there is no copy, such as `//anon`.
    pub fn map_range(
        &mut self,
        task: Task,
        path: impl AsRef<[u8]>,
        addresses: std::ops::Range<u64>,
    ) -> &mut Self {
        let (Task { pid, tid }, path) = (task, path.as_ref());
        let (start, length) = (addresses.start, addresses.end - addresses.start);
        let mmap = Mmap { pid, tid, start, length, offset: 0, details: None, path };
        self.record(task, CpuMode::USER.into(), Body::Mmap(mmap))
    }

    fn comm(&mut self, task: Task, misc: Misc, name: &[u8]) -> &mut Self {
        self.record(task, misc, Body::Comm(Comm { pid: task.pid, tid: task.tid, name }))
    }

    fn task_body(&self, parent: Task, Task { pid, tid }: Task) -> abi::Task {
        abi::Task { pid, tid, parent_pid: parent.pid, parent_tid: parent.tid, time: self.now }
    }

    fn map_program(
        &mut self,
        task: Task,
        mode: CpuMode,
        program: &Program,
        path: &[u8],
        offset: u64,
    ) -> &mut Self {
        self.files.entry(program.path.clone()).or_insert_with(|| program.elf.bytes().to_vec());
        let (Task { pid, tid }, text) = (task, program.elf.text());
        let file = FileIdentity::BuildId(&program.build_id);
        let details = Some(MmapDetails { file, protection: READ_AND_EXECUTE, flags: 0 });
        let (start, length) = (program.bias + text.address, text.length);
        let mmap = Mmap { pid, tid, start, length, offset, details, path };
        self.record(task, mode.into(), Body::Mmap(mmap))
    }
}

/// What the scheduler does.
impl Story {
    /// The CPU changes threads, as a recording of whole CPUs sees it.
    pub fn switch(&mut self, from: Task, to: Task) -> &mut Self {
        let naming = |Task { pid, tid }| Body::SwitchCpuWide(SwitchCpuWide { pid, tid });
        self.record(from, Misc::SWITCH_OUT, naming(to)).record(to, Misc::empty(), naming(from))
    }

    /// A thread comes onto the CPU, as a recording of chosen threads sees it.
    pub fn switch_in(&mut self, task: Task) -> &mut Self {
        self.record(task, Misc::empty(), Body::Switch)
    }

    /// A thread leaves the CPU, as a recording of chosen threads sees it.
    pub fn switch_out(&mut self, task: Task) -> &mut Self {
        self.record(task, Misc::SWITCH_OUT, Body::Switch)
    }

    /// Hardware trace begins in a thread.
    pub fn start_trace(&mut self, task: Task) -> &mut Self {
        let start = ItraceStart { pid: task.pid, tid: task.tid };
        self.record(task, Misc::empty(), Body::ItraceStart(start))
    }
}

/// What ordinary events do.
impl Story {
    /// An event of the [`Setup`](super::Setup) samples an instruction.
    pub fn sample(&mut self, event: &str, task: Task, ip: u64) -> &mut Self {
        self.sample_with(event, task, ip, |_| {})
    }

    /// As [`sample`](Self::sample), with `fill` setting more fields.
    pub fn sample_with(
        &mut self,
        event: &str,
        task: Task,
        ip: u64,
        fill: impl FnOnce(&mut Sample<'_>),
    ) -> &mut Self {
        let mut sample = Sample::default();
        sample.ip = Some(ip);
        fill(&mut sample);
        let mode = if ip >> 63 == 0 { CpuMode::USER } else { CpuMode::KERNEL };
        self.event_record(self.setup.event_index(event), task, mode.into(), Body::Sample(sample))
    }

    /// The kernel says that it dropped records.
    pub fn lose_records(&mut self, count: u64) -> &mut Self {
        self.record(Task::NONE, Misc::empty(), Body::Lost(Lost { id: setup::event_id(0), count }))
    }
}

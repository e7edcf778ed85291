//! A sample's call stack and branch stack, as JSON.

use hwtrace::abi::CpuMode;
use hwtrace::{Address, SampleRow, SampledBranch, StackFrame};

use super::style::{Call, Style};
use crate::buffer::Buffer;
use crate::memo::{MEMO_BYTES, Memo};
use crate::nested::list;

#[derive(Clone)]
pub(super) struct JsonStacks<'r> {
    style: Style<'r>,
    frames: Memo<StackFrame, 128>,
    branch_ends: Memo<(Address, bool), 96>,
}

impl<'r> JsonStacks<'r> {
    pub(super) fn new(style: Style<'r>) -> Self {
        Self { style, frames: Memo::new(MEMO_BYTES), branch_ends: Memo::new(MEMO_BYTES / 2) }
    }

    pub(super) fn calls(&mut self, frames: &[StackFrame], out: &mut Buffer) {
        let make = |frame, out: &mut Buffer| self.style.each_call(frame, |it| call(&it, out));
        list(out, ["[", "]"], frames, |out, &frame| self.frames.write(frame, out, make));
    }

    pub(super) fn branches(
        &mut self,
        row: &SampleRow,
        branches: impl Iterator<Item = SampledBranch>,
        out: &mut Buffer,
    ) {
        list(out, ["[", "]"], branches.map(|it| it.entry()), |out, branch| {
            for (value, is_target) in [(branch.ip(), false), (branch.target(), true)] {
                let address = row.address(CpuMode::UNKNOWN, value);
                self.branch_ends.write((address, is_target), out, |_, out| {
                    let (opening, key) = if is_target {
                        (r#","target":"0x"#, "target_symbol")
                    } else {
                        (r#"{"ip":"0x"#, "symbol")
                    };
                    out.str(opening).hex(value, 1).str("\"");
                    name(out, key, self.style.recording.symbol(address).map(|it| it.name()));
                });
            }
            if let Some(missed) = branch.mispredicted() {
                out.str(r#","mispredicted":"#).str(if missed { "true" } else { "false" });
            }
            if let Some(cycles) = branch.cycles() {
                out.str(r#","cycles":"#).decimal(cycles.into());
            }
            out.str("},");
        });
    }
}

fn call(call: &Call<'_>, out: &mut Buffer) {
    out.str(r#"{"ip":"0x"#).hex(call.ip, 1).str("\"");
    name(out, "symbol", call.symbol);
    if let Some(offset) = call.offset {
        out.str(r#","offset":"#).decimal(offset);
    }
    name(out, "dso", call.dso);
    if let Some(offset) = call.dso_offset {
        out.str(r#","dso_offset":"0x"#).hex(offset, 1).str("\"");
    }
    name(out, "file", call.file);
    if let Some(line) = call.line {
        out.str(r#","line":"#).decimal(line.into());
    }
    out.str(if call.is_inlined { r#","inlined":true},"# } else { "}," });
}

fn name(out: &mut Buffer, key: &str, name: Option<&str>) {
    if let Some(name) = name {
        out.str(",\"").str(key).str("\":").json_string(name);
    }
}

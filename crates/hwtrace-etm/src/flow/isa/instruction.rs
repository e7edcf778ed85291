use hwtrace_flow::End;

/// What an instruction means to a tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instruction {
    Branch {
        end: End,
        is_conditional: bool,
    },
    /// ISB or TSTART, which take an atom but do not branch.
    Barrier,
    /// WFI, WFE, WFIT or WFET, which do so on some tracers.
    Wait,
    /// IT, which makes this many of the next instructions conditional.
    It(u32),
    /// UDF, which never completes.
    Undefined,
    Other,
}

impl Instruction {
    pub(super) fn always(end: End) -> Self {
        Self::Branch { end, is_conditional: false }
    }

    pub(super) fn conditional(target: u64) -> Self {
        Self::Branch { end: End::Jump(target), is_conditional: true }
    }
}

/// The low `width` bits, as a signed number.
pub(super) fn signed(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}

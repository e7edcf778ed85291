use std::io::{self, Write};

use hwtrace::regs::{Arch, Register};

use crate::{Format, Table};

/// Lists an architecture's registers. Text ends with the masks that the kernel and unwinding take.
pub fn registers(arch: Arch, format: Format, mut out: impl Write) -> io::Result<()> {
    let (accepted, unwinding) = (arch.accepted_mask(), arch.unwind_mask());
    let roles = [
        (Some(arch.pc()), "pc"),
        (Some(arch.sp()), "sp"),
        (arch.fp(), "fp"),
        (arch.return_address(), "return-address"),
    ];
    let row = |register: Register| {
        let sampled = if !accepted.contains(register) {
            "no"
        } else if register.is_extended() {
            "some-events"
        } else {
            "yes"
        };
        vec![
            register.name().into(),
            u32::from(register.index()).into(),
            format!("{:#x}", register.mask().0).into(),
            register.dwarf().map(u32::from).into(),
            register.class().name().into(),
            sampled.into(),
            roles.iter().find(|role| role.0 == Some(register)).map(|role| role.1).into(),
        ]
    };
    let keys = ["name", "index", "mask", "dwarf", "class", "sampled", "role"];
    Table::new(&keys, arch.registers().map(row).collect()).write(format, &mut out)?;
    if format == Format::Text {
        writeln!(
            out,
            "\nOn {arch} the kernel accepts the mask {:#x}, and unwinding needs {:#x}.",
            accepted.0, unwinding.0
        )?;
    }
    out.flush()
}

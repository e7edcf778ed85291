//! Readable names for Rust and C++ symbols.

mod grammar;
mod rehearsal;

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// Back-references let a short symbol expand exponentially, so output stops here.
const MAX_LENGTH: usize = 1 << 16;

/// The readable form of a Rust or C++ symbol, or `None` if it is neither, or is too long or deep.
pub(crate) fn demangle(name: &str) -> Option<String> {
    // Without this test, the C function `i` would be taken for the C++ type `int`.
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    // Rust goes first, because its older symbols are also valid C++.
    let Ok(rust) = rustc_demangle::try_demangle(name) else { return cpp(name) };
    let mut output = Bounded(String::new());
    write!(output, "{rust:#}").ok()?;
    Some(output.0)
}

fn cpp(name: &str) -> Option<String> {
    // Only the cost counts. The parser has the last word on what is sound.
    rehearsal::rehearse(name.as_bytes())?;
    let (mut output, options) = (Bounded(String::new()), DemangleOptions::new().no_return_type());
    cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut output, &options).ok()?;
    Some(output.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

//! Readable names for Rust and C++ symbols.

mod grammar;
mod rehearsal;

use std::{
    fmt::{self, Write},
    thread,
};

use cpp_demangle::DemangleOptions;

/// Back-references let a short symbol expand exponentially, so output stops here.
const MAX_LENGTH: usize = 1 << 16;
/// Unoptimized, the parser needs up to 6 MB to reach its own limit on recursion.
const UNOPTIMIZED_STACK: usize = 8 << 20;

/// The readable form of a Rust or C++ symbol, or `None` if it is neither or is too long.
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
    if !cfg!(debug_assertions) {
        return parse_and_print(name);
    }
    // A debug build borrows a larger stack if it can have one. The answer is the same without.
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(UNOPTIMIZED_STACK);
        match builder.spawn_scoped(scope, || parse_and_print(name)) {
            Ok(helper) => helper.join().ok()?,
            Err(_) => parse_and_print(name),
        }
    })
}

fn parse_and_print(name: &str) -> Option<String> {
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

//! The parts are a program; `a.dwo`, which may also be dwz's shared file; and the program's `.dwp`.

#![no_main]

use hwtrace::symbols::Finder;
use hwtrace_fuzz::{file, look_up, parts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [program, object, package] = parts(input);
    file("a.dwo", object);
    file("app.dwp", package);
    let path = file("app", program);
    if let Ok(binary) = Finder::new().symfs(path.parent().unwrap()).open(path) {
        look_up(&binary);
    }
});

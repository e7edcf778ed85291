//! The input is an APK, or an ELF file in xz, zstd or gzip.

#![no_main]

use hwtrace::symbols::{Finder, Mapping};
use hwtrace_fuzz::{file, look_up};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = file("packed", input);
    let finder = Finder::new().symfs(path.parent().unwrap());
    for path in [path.clone(), path.with_file_name("packed!/a.so")] {
        match finder.open(path) {
            Ok(binary) => {
                let mapping = Mapping::new(0x1000, 0x1000, 64);
                _ = binary.mapped_by(mapping).link_address(mapping, 0x1200);
                look_up(binary.mapped_by(mapping));
            }
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
});

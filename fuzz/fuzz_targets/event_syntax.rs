//! The input is a list of events. It must give events or an error of one line.

#![no_main]

use hwtrace_event::{Spec, Sysfs};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(list) = str::from_utf8(input) else { return };
    let sysfs = Sysfs::at(concat!(env!("CARGO_MANIFEST_DIR"), "/machine/sys"));
    let attrs = |specs: &[Spec]| Vec::from_iter(specs.iter().map(|spec| spec.attr().clone()));
    match Spec::parse_list(list, &sysfs) {
        Ok(specs) => {
            assert!(!specs.is_empty());
            // No event may depend on those before it. Only the ends of a list may have tabs.
            let list = list.trim();
            let twice = Spec::parse_list(&format!("{list},{list}"), &sysfs).unwrap();
            assert_eq!(attrs(&twice), [attrs(&specs), attrs(&specs)].concat());
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
});

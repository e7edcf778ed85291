//! A crate uses only crates from lower floors, and reading never links the live kernel.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const FLOORS: [&[&str]; 7] = [
    &["hwtrace-time", "hwtrace-regs", "hwtrace-flow"],
    &["hwtrace-abi", "hwtrace-spe", "hwtrace-pt", "hwtrace-etm", "hwtrace-unwind", FILES],
    &["hwtrace-data", "hwtrace-symbols", "hwtrace-event"],
    &["hwtrace-coresight", "hwtrace"],
    &["hwtrace-analysis", "hwtrace-record"],
    &["hwtrace-report"],
    &["hwtrace-cli"],
];
const LIVE_KERNEL: [&str; 3] = ["hwtrace-event", "hwtrace-coresight", "hwtrace-record"];
const DECODERS: [&str; 4] = ["hwtrace", "hwtrace-spe", "hwtrace-pt", "hwtrace-etm"];
/// The one crate of the lowest floors that deals with the system.
const FILES: &str = "hwtrace-file";
/// It has no floor, so nothing may use it but tests and benchmarks.
const TESTKIT: &str = "hwtrace-testkit";

fn floor(name: &str) -> usize {
    let floor = FLOORS.iter().position(|names| names.contains(&name));
    floor.unwrap_or_else(|| panic!("{name} has no floor"))
}

fn read(name: &str, file: &str) -> String {
    fs::read_to_string(crates_directory().join(name).join(file)).unwrap()
}

fn crates_directory() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The family's crates among a manifest's dependencies, other than those for development.
fn dependencies(manifest: &str) -> Vec<String> {
    let (mut names, mut is_linked) = (Vec::new(), false);
    for line in manifest.lines().map(str::trim) {
        let entry = match line.strip_prefix('[') {
            Some(table) => {
                is_linked = table.contains("dependencies") && !table.contains("dev-dependencies");
                table.split_once("dependencies.").map_or("", |(_, name)| name)
            }
            None => line,
        };
        let name = entry.split(['.', ' ', '=', ']']).next().unwrap();
        names.extend((is_linked && name.starts_with("hwtrace")).then(|| name.to_owned()));
    }
    names
}

/// Each crate, and those that it uses.
fn family() -> BTreeMap<String, Vec<String>> {
    let entries = fs::read_dir(crates_directory()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.map(|name| (name.clone(), dependencies(&read(&name, "Cargo.toml")))).collect()
}

#[test]
fn every_way_to_name_a_dependency_is_seen() {
    let manifest = "
        [dependencies]
        hwtrace.workspace = true
        memchr = '2'
        [dev-dependencies]
        hwtrace-testkit.workspace = true
        [target.'cfg(unix)'.dependencies]
        hwtrace-event = { workspace = true }
        [build-dependencies.hwtrace-abi]
        workspace = true";
    assert_eq!(dependencies(manifest), ["hwtrace", "hwtrace-event", "hwtrace-abi"]);
}

#[test]
fn each_crate_uses_only_lower_floors() {
    let family = family();
    assert!(family["hwtrace-report"].contains(&"hwtrace".to_owned()));
    for (name, used) in &family {
        // The testkit may use all that lies below the crate whose answers it checks.
        let own = floor(if name == TESTKIT { "hwtrace" } else { name });
        used.iter().for_each(|used| assert!(floor(used) < own, "{name} uses {used}"));
    }
}

#[test]
fn reading_and_recording_meet_only_in_the_command() {
    let family = family();
    assert!(family["hwtrace-record"].iter().any(|used| used == "hwtrace-event"));
    for (name, used) in family.into_iter().filter(|(name, _)| name != "hwtrace-cli") {
        let other_wing = if LIVE_KERNEL.contains(&&*name) { &DECODERS[..] } else { &LIVE_KERNEL };
        used.iter().for_each(|used| assert!(!other_wing.contains(&&**used), "{name} uses {used}"));
    }
}

#[test]
fn the_two_lowest_floors_do_without_std() {
    for name in
        family().into_keys().filter(|name| name != TESTKIT && name != FILES && floor(name) <= 1)
    {
        let root = read(&name, "src/lib.rs");
        let is_no_std = |line: &str| line.starts_with("#![") && line.contains("no_std");
        assert!(root.lines().any(is_no_std), "{name}");
        // By this category, `cargo xtask builds` knows to build it where there is no std.
        assert!(read(&name, "Cargo.toml").contains("\"no-std\""), "{name}");
    }
}

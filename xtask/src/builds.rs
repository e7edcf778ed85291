//! Checks the builds that users will ask for and that the tests do not make.
//!
//! Cargo unites the features of all that it builds at once, so a build of the whole workspace
//! hides a feature that one crate forgot to ask for.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::sysroot::Std;
use crate::workspace::{Package, Workspace, select};

/// It has no std at all, so a dependency cannot bring that in unseen.
const BARE: &str = "thumbv7em-none-eabihf";
/// It is not even Unix.
const FOREIGN: &str = "x86_64-pc-windows-msvc";
/// The builds that promise to be light, and how many outside crates each may compile on Linux.
const LIGHT: [(&str, usize); 3] = [
    ("-p hwtrace-time --all-features", 6),
    ("-p hwtrace-spe --all-features", 7),
    ("-p hwtrace --no-default-features --features spe", 20),
];

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    for (build, most) in LIGHT {
        let outside = outside_crates(workspace, build)?;
        ensure!(outside.len() <= most, "`{build}` brings over {most} outside crates: {outside:?}");
    }
    for package in workspace.published() {
        let features = package.features.iter().map(|name| Some(name.as_str()));
        for feature in [None].into_iter().chain(features) {
            alone(workspace, package, feature)?;
        }
    }
    cargo_check(workspace, Some(FOREIGN), &select(workspace.published()))
}

/// Checks a package with one feature or none, and without std if it says that it needs none.
fn alone(workspace: &Workspace, package: &Package, feature: Option<&str>) -> Result<()> {
    let is_bare = package.is_no_std && feature != Some("std");
    let mut arguments = vec!["-p", &package.name, "--no-default-features"];
    arguments.extend(feature.into_iter().flat_map(|name| ["--features", name]));
    cargo_check(workspace, is_bare.then_some(BARE), &arguments)
}

fn cargo_check(workspace: &Workspace, target: Option<&str>, arguments: &[&str]) -> Result<()> {
    let shell = &workspace.shell;
    let mut cargo = cmd!(shell, "cargo check --locked --quiet {arguments...}");
    if let Some(target) = target {
        let std = Std::find(shell, target)?
            .with_context(|| format!("install what is missing first:{}", Std::cure(target)))?;
        let crates = if target == BARE { "core,alloc" } else { "std" };
        cargo = std.supply(cargo.args(["--target", target]), crates);
    }
    Ok(cargo.run()?)
}

/// What a build compiles, other than the workspace's own crates. Macros and build scripts count.
fn outside_crates(workspace: &Workspace, build: &str) -> Result<BTreeSet<String>> {
    let build = build.split(' ');
    let tree = cmd!(
        workspace.shell,
        "cargo tree --locked {build...} --target aarch64-unknown-linux-gnu --edges no-dev --prefix none"
    )
    .read()?;
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    let is_own = |name: &str| workspace.packages.iter().any(|package| package.name == name);
    Ok(names.filter(|name| !is_own(name)).map(String::from).collect())
}

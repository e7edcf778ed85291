//! Builds the tests, the command and the examples once, for qemu-user and the guest alike.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::Run;
use crate::sysroot::Std;
use crate::workspace::{Package, package_folder, select, text};

/// Folders whose packages only ever run on the host.
const HOST_ONLY: [&str; 2] = ["xtask", "benches"];
/// How the names of live tests start.
pub(super) const LIVE: &str = "live_";

/// Which tests to build.
#[derive(Clone, Copy)]
pub(super) enum Tests {
    All,
    Live,
}

/// A statically linked executable.
pub(super) struct Program {
    pub(super) kind: Kind,
    /// The name of cargo's target.
    pub(super) name: String,
    /// Names the package too, and so is unique.
    pub(super) label: String,
    pub(super) package_folder: PathBuf,
    pub(super) path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Test,
    Example,
    Command,
}

pub(super) fn find<'a>(programs: &'a [Program], kind: Kind, name: &str) -> Option<&'a Program> {
    programs.iter().find(|program| program.kind == kind && program.name == name)
}

/// The command, unless its package was left out.
pub(super) fn hwtrace(programs: &[Program]) -> Option<&Program> {
    find(programs, Kind::Command, "hwtrace")
}

pub(super) fn build(run: &Run<'_>, std: Std, tests: Tests) -> Result<Vec<Program>> {
    // Held until the programs are set aside, where another run's build cannot replace them.
    let _lock = run.folders.lock(run.platform.rust)?;
    let output =
        cargo(run, std, tests)?.stderr(Stdio::inherit()).output().context("start cargo")?;
    ensure!(output.status.success(), "cargo could not build the tests");

    let mut programs = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        if let Some(executable) = message["executable"].as_str() {
            programs.push(set_aside(run, &message, Path::new(executable))?);
        }
    }
    programs.sort_by(|a, b| a.label.cmp(&b.label));
    Ok(programs)
}

fn cargo(run: &Run<'_>, std: Std, tests: Tests) -> Result<Command> {
    let packages = packages(run)?;
    let (target, folder) = (run.platform.rust, run.folders.build());
    let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
    let mut cargo = cmd!(
        run.shell,
        "cargo build --bins --examples --profile cross --target {target}
         --target-dir {folder} --message-format json-render-diagnostics"
    )
    .args(select(packages.iter().copied()))
    .env(linker, run.platform.gcc())
    // Static programs need no libraries in the guest. This variable outranks all other flags.
    .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    cargo = match tests {
        Tests::All => cargo.arg("--tests"),
        Tests::Live => {
            let names = packages.iter().flat_map(|package| &package.tests);
            cargo
                .args(names.filter(|name| name.starts_with(LIVE)).flat_map(|name| ["--test", name]))
        }
    };
    Ok(std.supply(cargo, "std").into())
}

fn packages<'a>(run: &Run<'a>) -> Result<Vec<&'a Package>> {
    let all = &run.workspace.packages;
    let named = |name: &String| {
        let package = all.iter().find(|package| package.name == *name);
        package.with_context(|| format!("the workspace has no package {name}"))
    };
    if !run.options.packages.is_empty() {
        return run.options.packages.iter().map(named).collect();
    }
    let mut left_out = Vec::from(HOST_ONLY.map(|folder| run.workspace.root.join(folder)));
    for name in &run.options.exclude {
        left_out.push(named(name)?.folder.clone());
    }
    Ok(all.iter().filter(|package| !left_out.contains(&package.folder)).collect())
}

/// Links the executable of one of cargo's artifact messages into this run's own folder.
fn set_aside(run: &Run<'_>, artifact: &Value, executable: &Path) -> Result<Program> {
    let (name, target_kind) = (text(artifact, "/target/name")?, text(artifact, "/target/kind/0")?);
    let package_folder = package_folder(artifact)?.to_owned();
    let kind = match target_kind {
        _ if artifact["profile"]["test"] == true => Kind::Test,
        "example" => Kind::Example,
        _ => Kind::Command,
    };
    let package = package_folder.file_name().unwrap_or_default().display();
    let label = format!("{package} {target_kind} {name}");

    let folder = run.shell.create_dir(run.folders.scratch().join("programs"))?;
    let path = folder.join(executable.file_name().unwrap_or_default());
    fs::hard_link(executable, &path)
        .or_else(|_| fs::copy(executable, &path).map(drop))
        .with_context(|| format!("copy {}", executable.display()))?;
    Ok(Program { kind, name: name.into(), label, package_folder, path })
}

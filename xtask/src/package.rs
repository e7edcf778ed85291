//! Packages the published crates, and uses them as a stranger would.
//!
//! Cargo's own check of packages builds most crates twice and runs none. This unpacks them outside
//! the checkout, builds them once, and runs the command, each README's program, and one that asks
//! for SPE alone.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{Package, Workspace, select};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
/// A name for the program in each README that has one, and something that it must print.
const READMES: [(&str, &str, &str); 4] = [
    ("root-readme", "README.md", THREAD),
    ("crate-readme", "crates/hwtrace/README.md", THREAD),
    ("analysis-readme", "crates/hwtrace-analysis/README.md", "%"),
    ("report-readme", "crates/hwtrace-report/README.md", "%"),
];
/// A bundled recording of each kind of trace, and a function that ran in it.
const RECORDINGS: [(&str, &str, &str); 3] = [
    ("server", "spe.data", "parse_number"),
    ("shop", "pt.data", "grow_table"),
    ("etm", "etm.data", "f23"),
];
/// The id of a thread in the first.
const THREAD: &str = "4100";

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let packages = select(workspace.published());
    cmd!(workspace.shell, "cargo package --locked --quiet --allow-dirty --no-verify {packages...}")
        .run()?;

    let (shell, folder) = (Shell::new()?, tempfile::tempdir()?);
    shell.change_dir(folder.path());
    let mut patches = String::new();
    for package in workspace.published() {
        unpack(workspace, &shell, package).with_context(|| format!("package {}", package.name))?;
        writeln!(patches, "{0} = {{ path = '{0}' }}", package.name)?;
    }
    write_project(workspace, &shell, &patches)?;
    // The same versions and folder let cargo keep what it has built of the outside crates.
    shell.copy_file(workspace.root.join("Cargo.lock"), "Cargo.lock")?;
    shell.set_var("CARGO_TARGET_DIR", &workspace.target);
    cmd!(shell, "cargo build --quiet --workspace --exclude spe-only").run()?;

    let (programs, data) = (workspace.target.join("debug"), workspace.root.join("examples/data"));
    for (name, file, function) in RECORDINGS {
        let folder = data.join(name);
        let report = cmd!(
            shell,
            "{programs}/hwtrace report --by function {folder}/{file} --symfs {folder}/symfs"
        )
        .read()?;
        ensure!(report.contains(function), "the report of {file} lacks {function}:\n{report}");
    }
    shell.copy_file(data.join("server/spe.data"), "perf.data")?;
    for (name, _, expected) in READMES {
        let rows = cmd!(shell, "{programs}/{name}").read()?;
        ensure!(rows.contains(expected), "{name} printed no row with `{expected}`");
    }
    Ok(cmd!(shell, "cargo run --quiet -p spe-only -- {data}").run()?)
}

/// Unpacks a package into a folder of its name, and checks the files that cargo does not.
fn unpack(workspace: &Workspace, shell: &Shell, package: &Package) -> Result<()> {
    let Package { name, version, .. } = package;
    let archive = workspace.target.join(format!("package/{name}-{version}.crate"));
    shell.create_dir(name)?;
    // Every file in an archive has the same old time, by which cargo would see no change.
    cmd!(shell, "tar -x -m -f {archive} -C {name} --strip-components 1").quiet().run()?;
    let read = |file| shell.read_file(Path::new(name).join(file));
    ensure!(read("README.md")?.starts_with(&format!("# {name}\n")), "the README is another's");
    for licence in LICENCES {
        let text = shell.read_file(workspace.root.join(licence))?;
        ensure!(read(licence)? == text, "{licence} is not the workspace's");
    }
    Ok(())
}

/// Writes a project that depends on the libraries, with a program for the Rust in each README.
fn write_project(workspace: &Workspace, shell: &Shell, patches: &str) -> Result<()> {
    let manifest = format!(
        "package = {{ name = 'stranger', edition = '2024' }}
        dependencies = {{ hwtrace = '*', hwtrace-analysis = '*', hwtrace-report = '*' }}
        workspace = {{ members = ['hwtrace*', 'spe-only'] }}
        [patch.crates-io]
        {patches}"
    );
    shell.write_file("Cargo.toml", manifest)?;
    let manifest = "package = { name = 'spe-only', edition = '2024' }
        dependencies.hwtrace = { version = '*', default-features = false, features = ['spe'] }";
    shell.write_file("spe-only/Cargo.toml", manifest)?;
    shell.write_file("spe-only/src/main.rs", include_str!("../spe_only.rs"))?;
    for (name, path, _) in READMES {
        let readme = shell.read_file(workspace.root.join(path))?;
        let code = readme.split_once("```rust\n").and_then(|(_, rest)| rest.split_once("```"));
        let (code, _) = code.with_context(|| format!("{path} shows no Rust"))?;
        let main = format!("fn main() -> Result<(), Box<dyn std::error::Error>> {{{code}Ok(())}}");
        shell.write_file(format!("src/bin/{name}.rs"), main)?;
    }
    Ok(())
}

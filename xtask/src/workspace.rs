//! Where things are, according to cargo.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

pub(crate) struct Workspace {
    /// A shell in the workspace's root.
    pub(crate) shell: Shell,
    pub(crate) root: PathBuf,
    /// The target folder, wherever `CARGO_TARGET_DIR` or cargo's settings put it.
    pub(crate) target: PathBuf,
    pub(crate) packages: Vec<Package>,
}

pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) folder: PathBuf,
    pub(crate) is_published: bool,
    /// Whether it tells the registry that it needs no std.
    pub(crate) is_no_std: bool,
    /// Its features, other than `default`.
    pub(crate) features: Vec<String>,
    /// The names of its integration tests.
    pub(crate) tests: Vec<String>,
}

impl Workspace {
    pub(crate) fn find() -> Result<Self> {
        let shell = Shell::new()?;
        let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let root = PathBuf::from(text(&metadata, "/workspace_root")?);
        let target = PathBuf::from(text(&metadata, "/target_directory")?);
        let packages = metadata["packages"].as_array().context("cargo listed no packages")?;
        let packages = packages.iter().map(Package::from_json).collect::<Result<_>>()?;
        shell.change_dir(&root);
        Ok(Self { shell, root, target, packages })
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_published)
    }
}

impl Package {
    /// Reads a package of `cargo metadata`.
    fn from_json(package: &Value) -> Result<Self> {
        let targets = package["targets"].as_array().context("cargo listed no targets")?;
        let tests = targets.iter().filter(|target| target["kind"][0] == "test");
        let categories = package["categories"].as_array().context("cargo listed no categories")?;
        let features = package["features"].as_object().context("cargo listed no features")?;
        Ok(Self {
            name: text(package, "/name")?.into(),
            version: text(package, "/version")?.into(),
            folder: package_folder(package)?.into(),
            is_published: package["publish"].is_null(),
            is_no_std: categories.iter().any(|category| category == "no-std"),
            features: features.keys().filter(|name| *name != "default").cloned().collect(),
            tests: tests.map(|test| Ok(text(test, "/name")?.into())).collect::<Result<_>>()?,
        })
    }
}

/// The arguments that make cargo work on these packages.
pub(crate) fn select<'a>(packages: impl IntoIterator<Item = &'a Package>) -> Vec<&'a str> {
    packages.into_iter().flat_map(|package| ["-p", &package.name]).collect()
}

/// The folder of the package that one of cargo's JSON objects is about.
pub(crate) fn package_folder(object: &Value) -> Result<&Path> {
    Path::new(text(object, "/manifest_path")?).parent().context("a manifest is in no folder")
}

/// The string at a JSON pointer in cargo's output.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    let text = object.pointer(pointer).and_then(Value::as_str);
    text.with_context(|| format!("cargo's output has no {pointer}"))
}

//! The guide shows what the command prints.

use std::fs;
use std::path::Path;

#[test]
fn each_command_in_the_guide_prints_what_is_shown() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let guide = fs::read_to_string(root.join("docs/guide.md")).unwrap();
    let blocks =
        guide.split("```console\n$ hwtrace ").skip(1).map(|it| it.split("```").next().unwrap());
    assert!(blocks.clone().count() >= 5);
    for (words, shown) in blocks.map(|block| block.split_once('\n').unwrap()) {
        let mut command = hwtrace_testkit::live::hwtrace(env!("CARGO_BIN_EXE_hwtrace"));
        let folder = if words.contains("pt.data") { "shop" } else { "server" };
        command.args(words.split(' ')).current_dir(root.join("examples/data").join(folder));
        let output = command.env("COLUMNS", "100").output().unwrap();
        assert!(output.status.success(), "{words}");
        let printed = [output.stdout, output.stderr].concat();
        assert_eq!(String::from_utf8(printed).unwrap(), shown, "{words}");
    }
}

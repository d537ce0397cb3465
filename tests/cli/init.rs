//! `init`. `ci/shipped/check` runs what it writes.

use std::fs;

use crate::support::*;

#[test]
fn it_follows_the_project_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = |arguments: &[&str]| run(turnspec().current_dir(&folder).args(arguments));
    assert!(matches!(in_folder(&["init"]), (2, text) if text.contains("turnspec init python")));

    fs::write(folder.path().join("package.json"), "{}").unwrap();
    assert_eq!(in_folder(&["init"]).0, 0);
    assert_eq!(in_folder(&["host", "--list"]).0, 0);
    let [settings, adapter] =
        ["turnspec.toml", "conformance/adapter.mjs"].map(|name| folder.path().join(name));
    assert!(read(&settings).contains(r#"command = ["node", "conformance/adapter.mjs"]"#));

    fs::write(&adapter, "mine").unwrap();
    fs::remove_file(&settings).unwrap();
    let (status, text) = in_folder(&["init"]);
    assert!(status == 0 && text.contains("kept conformance/adapter.mjs"), "{text}");
    assert!(read(adapter) == "mine" && settings.exists());
}

#[test]
fn it_names_no_package_that_is_not_published() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(turnspec().current_dir(&folder).args(["init", "python"])).0, 0);
    let requirements = read(folder.path().join("conformance/requirements.txt"));
    let packages: Vec<_> = requirements.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(packages, ["claude-agent-sdk"]);
}

#[test]
fn a_server_and_a_bot_get_an_adapter_and_an_example() {
    for (language, kind, adapter, example) in [
        ("python", "server", "server_adapter.py", "example_server.py"),
        ("typescript", "bot", "bot-adapter.mjs", "example-bot.mjs"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(
            run(turnspec().current_dir(&folder).args(["init", language, "--kind", kind])).0,
            0
        );
        assert!(
            read(folder.path().join("turnspec.toml")).contains(&format!("conformance/{adapter}"))
        );
        assert!(read(folder.path().join("conformance").join(example)).contains("Chat"));
    }
}

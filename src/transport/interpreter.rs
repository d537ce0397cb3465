//! Gets the preloads into Python, Node and Bun. They send the official SDKs to the stand-in, which would
//! otherwise start their bundled CLI whatever `PATH` says.
//!
//! A variable such as `NODE_OPTIONS` does that. But a script may set it anew, and `python -I` ignores it.
//! So each interpreter also has a shim on `PATH`, which puts the preload back.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::Permissions,
    io::{self, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use serde_json::json;

const NODE_PRELOAD: &str = "preload/redirect.cjs";
const PYTHON_STARTER: &str = "preload/turnspec_start.py";
const PRELOADS: [(&str, &str); 4] = [
    (NODE_PRELOAD, include_str!("preload/redirect.cjs")),
    ("preload/sitecustomize.py", include_str!("preload/sitecustomize.py")),
    ("preload/turnspec_redirect.py", include_str!("preload/turnspec_redirect.py")),
    (PYTHON_STARTER, include_str!("preload/turnspec_start.py")),
];
const SHIMS: &str = "preload/shims";
/// The first argument with which a shim starts the stand-in's program.
const SHIM_FLAG: &str = "--turnspec-interpreter";

/// A file of a stand-in's folder.
pub(crate) struct FolderFile {
    /// Its path in the folder.
    pub name: String,
    pub content: Vec<u8>,
    pub is_program: bool,
}

impl FolderFile {
    pub(crate) fn permissions(&self) -> Permissions {
        Permissions::from_mode(if self.is_program { 0o755 } else { 0o644 })
    }
}

/// The files that go beside `claude`.
pub(crate) fn files() -> Vec<FolderFile> {
    let shim =
        format!("#!/bin/sh\nexec \"${{0%/*}}/../../claude\" {SHIM_FLAG} \"${{0##*/}}\" \"$@\"\n");
    let versions = (9..20).map(|minor| format!("python3.{minor}"));
    let names = ["python", "python3", "node", "bun"].map(str::to_owned).into_iter().chain(versions);
    // A shim for an interpreter that is not installed would make it seem to be.
    let path = env::var_os("PATH").unwrap_or_default();
    let installed =
        names.filter(|name| env::split_paths(&path).any(|folder| folder.join(name).is_file()));
    let shims = installed.map(|name| FolderFile {
        name: format!("{SHIMS}/{name}"),
        content: shim.clone().into(),
        is_program: true,
    });
    let preloads = PRELOADS.map(|(name, text)| FolderFile {
        name: name.to_owned(),
        content: text.into(),
        is_program: false,
    });
    preloads.into_iter().chain(shims).collect()
}

pub(super) fn shims_in(folder: &Path) -> PathBuf {
    folder.join(SHIMS)
}

/// What must be in each variable, and the separator of its list.
pub(super) fn variables(folder: &Path) -> [(&'static str, OsString, &'static str); 3] {
    let script = folder.join(NODE_PRELOAD).to_string_lossy().into_owned();
    // Bun takes quotes only around a whole word.
    let for_bun = format!("--preload={script}");
    let for_bun = if script.contains(' ') { json!(for_bun).to_string() } else { for_bun };
    [
        ("NODE_OPTIONS", format!("--require {}", json!(script)).into(), " "),
        ("BUN_OPTIONS", for_bun.into(), " "),
        ("PYTHONPATH", folder.join("preload").into(), ":"),
    ]
}

/// This process's value of a variable, with `value` at its head unless it is there already.
pub(super) fn prepended(variable: &str, value: impl AsRef<OsStr>, separator: &str) -> OsString {
    let mut list = value.as_ref().to_owned();
    let rest = env::var_os(variable).unwrap_or_default();
    let head = [list.as_encoded_bytes(), separator.as_bytes()].concat();
    if !rest.is_empty() && rest != list {
        if rest.as_encoded_bytes().starts_with(&head) {
            return rest;
        }
        list.extend([OsStr::new(separator), &rest]);
    }
    list
}

/// The arguments of `program`. If it is a Python that ignores `PYTHONPATH`, they now run the preload first.
pub(super) fn arguments(program: &OsStr, given: &[OsString], folder: &Path) -> Vec<OsString> {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let is_python = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()) == "python";
    match split_python_arguments(given).filter(|_| is_python) {
        Some((options, program)) => {
            [options, vec![folder.join(PYTHON_STARTER).into()], program].concat()
        }
        None => given.to_vec(),
    }
}

/// Python's own options, and then the script, `-m` or `-c` with what follows. `None` unless the options
/// keep it from loading `sitecustomize` through `PYTHONPATH`.
fn split_python_arguments(given: &[OsString]) -> Option<(Vec<OsString>, Vec<OsString>)> {
    let mut options = Vec::new();
    let mut program = Vec::new();
    let mut rest = given.iter();
    let mut is_isolated = false;
    while program.is_empty() {
        let word = rest.next()?;
        let Some(letters) = word.to_str().and_then(|word| word.strip_prefix('-')) else {
            program.push(word.clone());
            break;
        };
        // These four take the rest of the word, or else the next word.
        let (switches, valued) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X']).unwrap_or(letters.len()));
        if letters.is_empty() || letters.starts_with('-') {
            return None;
        }
        is_isolated |= switches.contains(['I', 'E', 'S']);
        if !switches.is_empty() {
            options.push(format!("-{switches}").into());
        }
        if let Some((letter, value)) = valued.split_at_checked(1) {
            let value = if value.is_empty() { rest.next()?.clone() } else { value.into() };
            let list = if matches!(letter, "c" | "m") { &mut program } else { &mut options };
            list.extend([format!("-{letter}").into(), value]);
        }
    }
    program.extend(rest.cloned());
    is_isolated.then_some((options, program))
}

/// `None` unless a shim has started this program. It then becomes the next interpreter of that name.
pub(crate) fn run_if_shim(folder: &Path) -> Option<ExitCode> {
    let words: Vec<_> = env::args_os().skip(1).collect();
    let [flag, name, given @ ..] = &words[..] else { return None };
    if flag != SHIM_FLAG {
        return None;
    }
    // The next one may be another tool's shim, which searches `PATH` too. The preload puts ours back.
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|folder| !folder.ends_with(SHIMS)));
    let mut command = Command::new(name);
    command.args(arguments(name, given, folder)).env("PATH", path.unwrap_or_default());
    for (variable, value, separator) in variables(folder) {
        command.env(variable, prepended(variable, value, separator));
    }
    let _ = writeln!(io::stderr(), "{}: {}", name.display(), command.exec());
    Some(ExitCode::from(127))
}

#[test]
fn only_a_python_that_ignores_the_environment_gets_the_preload_as_its_script() {
    let started = |program: &str, line: &str| {
        let given: Vec<_> = line.split(' ').map(OsString::from).collect();
        arguments(program.as_ref(), &given, "".as_ref()).join(" ".as_ref()).into_string().unwrap()
    };
    let start = "preload/turnspec_start.py";
    assert_eq!(
        started("/v/python3.12", "-uI -X dev a.py -c"),
        format!("-uI -X dev {start} a.py -c")
    );
    assert_eq!(started("python", "-Impip list"), format!("-I {start} -m pip list"));
    for (program, line) in
        [("python", "-Werror::ImportWarning a.py -I"), ("python", "-I -"), ("cc", "-I a")]
    {
        assert_eq!(started(program, line), line);
    }
}

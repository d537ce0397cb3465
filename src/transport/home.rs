//! A new home for a host, in which its language's tools still find their own files.

use std::{
    env, fs, io,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

/// Each variable, and the folder in a home that it names by default.
const XDG: [(&str, &str); 5] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_RUNTIME_DIR", ".run"),
];

/// Where a tool looks unless its variable is set. If the user has that folder, the variable names it.
const TOOL_FOLDERS: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    #[cfg(not(target_os = "macos"))]
    ("PYTHONUSERBASE", ".local"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("POETRY_CACHE_DIR", ".cache/pypoetry"),
    ("POETRY_CACHE_DIR", "Library/Caches/pypoetry"),
    ("WORKON_HOME", ".local/share/virtualenvs"),
    ("npm_config_cache", ".npm"),
    ("COREPACK_HOME", ".cache/node/corepack"),
    ("NVM_DIR", ".nvm"),
    ("NODENV_ROOT", ".nodenv"),
    ("VOLTA_HOME", ".volta"),
    ("BUN_INSTALL", ".bun"),
    ("DENO_DIR", ".cache/deno"),
    ("DENO_DIR", "Library/Caches/deno"),
    ("GOPATH", "go"),
    ("GOCACHE", ".cache/go-build"),
    ("GOCACHE", "Library/Caches/go-build"),
    ("RBENV_ROOT", ".rbenv"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_CONFIG_DIR", ".config/mise"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("MISE_STATE_DIR", ".local/state/mise"),
];

/// They say which registry or version a tool uses. The host gets copies, and so cannot change them.
const TOOL_SETTINGS: [&str; 8] = [
    ".npmrc",
    ".bunfig.toml",
    ".tool-versions",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/uv/.python-version",
    ".config/go/env",
    "Library/Application Support/go/env",
];
/// Here `pip --user` has a folder for each version of Python, which no one variable could name.
const MACOS_USER_PACKAGES: &str = "Library/Python";

/// Makes the folder `home`, and gives it to the command. Its `.claude` leads to `config`.
pub(super) fn offer(home: &Path, config: &Path, command: &mut Command) -> io::Result<()> {
    let create = |folder: &Path| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    for (variable, name) in XDG {
        create(&home.join(name))?;
        command.env(variable, home.join(name));
    }
    command.env("HOME", home);
    symlink(config, home.join(".claude"))?;
    for (variable, name) in TOOL_FOLDERS {
        let is_set =
            [*variable, &variable.to_uppercase()].iter().any(|name| env::var_os(name).is_some());
        command.envs(users_own(name).filter(|_| !is_set).map(|path| (variable, path)));
    }
    for name in TOOL_SETTINGS.into_iter().chain([MACOS_USER_PACKAGES]) {
        let (Some(original), copy) = (users_own(name), home.join(name)) else { continue };
        if let Some(folder) = copy.parent() {
            create(folder)?;
        }
        if original.is_dir() {
            symlink(original, copy)?;
        } else if let Ok(settings) = fs::read(original) {
            fs::write(copy, settings)?;
        }
    }
    Ok(())
}

/// The user's file or folder of this name, if it exists. Their `XDG_*` may have moved it.
fn users_own(name: &str) -> Option<PathBuf> {
    let moved = XDG.iter().find_map(|(variable, folder)| {
        let base = env::var_os(variable).filter(|base| !base.is_empty())?;
        Some(Path::new(&base).join(Path::new(name).strip_prefix(folder).ok()?))
    });
    moved.or_else(|| Some(env::home_dir()?.join(name))).filter(|path| path.exists())
}

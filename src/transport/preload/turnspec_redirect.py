"""The Python Agent SDK starts its bundled CLI whatever PATH says. This sends it to the stand-in."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
# One of these lies beside the `claude` of every stand-in.
_MARKS = ("turnspec-stand-in.json", "turnspec-gate.json")
_fixed_folder: str | None = None


def _folder() -> str | None:
    """The folder of the preloads. In a test's own process, it changes with each fixture."""
    return os.environ.get("TURNSPEC_PRELOAD") or _fixed_folder


def _redirected(program: Any) -> Any:
    folder = _folder()
    path = os.fsdecode(program)
    if not folder or os.path.basename(path) != "claude":
        return program
    beside = os.path.dirname(path)
    is_stand_in = beside and any(os.path.exists(os.path.join(beside, mark)) for mark in _MARKS)
    return program if is_stand_in else os.path.join(os.path.dirname(folder), "claude")


def _with_preloads(env: Mapping[Any, Any] | None) -> Mapping[Any, Any] | None:
    """Keeps the redirection for a child that gets its own PYTHONPATH or NODE_OPTIONS."""
    folder = _folder()
    if not folder:
        return env
    given = os.environ if env is None else env
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    for name, value, separator in [
        ("PYTHONPATH", folder, ":"),
        ("NODE_OPTIONS", f'--require "{folder}/redirect.cjs"', " "),
    ]:
        if folder not in env.get(name, ""):
            env[name] = separator.join(filter(None, [value, env.get(name)]))
    # The shims go behind the stand-in's folder, so that a virtual environment stays ahead of both.
    search = env.get("PATH", os.defpath).split(":")
    stand_in = os.path.dirname(folder)
    if stand_in not in search:
        search.insert(0, stand_in)
    if f"{folder}/shims" not in search:
        search.insert(search.index(stand_in) + 1, f"{folder}/shims")
    return {**env, "PATH": ":".join(search)}


def _patch_subprocess() -> None:
    start = subprocess.Popen.__init__

    def redirect(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        if isinstance(args, (list, tuple)) and args:
            args = [_redirected(args[0]), *args[1:]]
        if not rest:
            options["env"] = _with_preloads(options.get("env"))
        start(self, args, *rest, **options)

    subprocess.Popen.__init__ = redirect  # type: ignore[method-assign]


def _patch_uvloop(uvloop: Any) -> None:
    """uvloop, and so uvicorn, starts processes without the module `subprocess`."""
    start = uvloop.Loop.subprocess_exec

    def redirect(self: Any, factory: Any, program: Any, *rest: Any, **options: Any) -> Any:
        options["env"] = _with_preloads(options.get("env"))
        return start(self, factory, _redirected(program), *rest, **options)

    uvloop.Loop.subprocess_exec = redirect


class _UvloopFinder:
    """Patches uvloop when it is imported, so that no other program pays for that."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "uvloop":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    _patch_uvloop(module)

            spec.loader.exec_module = load_and_patch
        return spec


def install(*, for_good: bool = True) -> None:
    """Without `for_good`, it acts only while TURNSPEC_PRELOAD is set."""
    global _fixed_folder
    _fixed_folder = _HERE if for_good else _fixed_folder
    if getattr(subprocess, "_has_turnspec", False):
        return
    subprocess._has_turnspec = True  # type: ignore[attr-defined]
    _patch_subprocess()
    if "uvloop" in sys.modules:
        _patch_uvloop(sys.modules["uvloop"])
    else:
        sys.meta_path.insert(0, _UvloopFinder())

"""Gives this process the environment of its latest stand-in, so that a host which misses the
stand-in's path finds no real CLI, key or home either."""

import importlib.util
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

Changes = dict[str, str | None]
"""`None` stands for a variable that is removed."""

_lock = threading.RLock()
_open: list[Changes] = []
_replaced: Changes = {}
_preloads: list[object] = []


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


@contextmanager
def suspended() -> Iterator[None]:
    """Inside this, the environment is the one from before any stand-in."""
    with _lock:
        for name, value in _replaced.items():
            # One that the test has changed since is the test's to put back.
            if os.environ.get(name) == _open[-1][name]:
                _set(name, value)
        _replaced.clear()
        try:
            yield
        finally:
            for name, value in _open[-1].items() if _open else ():
                _replaced[name] = os.environ.get(name)
                _set(name, value)


def original() -> dict[str, str]:
    with suspended():
        return dict(os.environ)


def enter(changes: Changes) -> None:
    with suspended():
        _open.append(changes)
        if (folder := changes.get("TURNSPEC_PRELOAD")) and not _preloads:
            spec = importlib.util.spec_from_file_location(
                "_redirect", f"{folder}/turnspec_redirect.py"
            )
            assert spec and spec.loader
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            module.install(for_good=False)
            _preloads.append(module)


def leave(changes: Changes) -> None:
    with suspended():
        _open[:] = [other for other in _open if other is not changes]

"""Makes the calls of calls.jsonl. The SDK validates each reply against its declared type."""

import json
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from anthropic import Anthropic

# These have no route of their own: they loop over the others.
HELPERS = {"tool_runner", "poller", "worker", "with_raw_response", "with_streaming_response"}
beta = Anthropic(_strict_response_validation=True, max_retries=0).beta


def methods(resource: Any, path: str) -> Iterator[str]:
    for name in vars(type(resource)).keys() - HELPERS:
        if not name.startswith("_"):
            member = getattr(resource, name)
            yield from [f"{path}.{name}"] if callable(member) else methods(member, f"{path}.{name}")


def part(value: Any, key: str) -> Any:
    return value[int(key)] if key.isdigit() else getattr(value, key)


roots = ("sessions", "agents", "environments")
uncalled = {method for root in roots for method in methods(getattr(beta, root), root)}
ids: dict[str, str] = {}
streams: list[Any] = []
for line in Path(__file__).with_name("calls.jsonl").read_text().splitlines():
    step = json.loads(re.sub(r"\$(\w+)", lambda name: ids[name[1]], line))
    method: Any = reduce(getattr, step["call"].split("."), beta)
    reply = method(*filter(None, [step.get("id")]), **step.get("params", {}))
    uncalled.discard(step["call"])
    for name, path in step.get("keep", {}).items():
        ids[name] = reduce(part, path.split("."), reply)
    if step["call"].endswith(".stream"):
        streams.append(reply)
    while streams and step["call"].endswith(".send"):
        next(event for event in streams.pop() if event.type == "session.status_idle")
if uncalled:
    raise SystemExit(f"calls.jsonl lacks {sorted(uncalled)}")

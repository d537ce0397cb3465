"""Loads each schema by itself in `jsonschema`, and tries it on examples.jsonl."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

HERE = Path(__file__).parent
ROOT = HERE.parents[2] / "schemas"

for path in ROOT.rglob("*.json"):
    schema = json.loads(path.read_text())
    Draft202012Validator.check_schema(schema)
    if not schema["$id"].endswith(f"/schemas/{path.relative_to(ROOT).as_posix()}"):
        raise SystemExit(f"{path} has the id of another")
for line in (HERE / "examples.jsonl").read_text().splitlines():
    example = json.loads(line)
    fits = Draft202012Validator(json.loads((ROOT / example["schema"]).read_text())).is_valid
    if not fits(example["valid"]) or fits(example["invalid"]):
        raise SystemExit(f"jsonschema disagrees with {line}")

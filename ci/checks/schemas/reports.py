"""Holds SARIF and JUnit reports to their published schemas: reports.py SARIF_SCHEMA JUNIT_SCHEMA."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema  # type: ignore[import-untyped]
import xmlschema

LOGS = ["cases/stream-json/preempt", "cases/managed-agents/confirm", "Cargo.toml"]
HOST = ["target/debug/examples/reference-host", "--adapter", "--fault", "shows-aborts-as-failures"]

sarif_schema = json.loads(Path(sys.argv[1]).read_text())
junit_schema = xmlschema.XMLSchema(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    for command, *words in [
        ["check", *LOGS],
        ["check", f"--write-baseline={folder}/known.json", *LOGS],
        ["host", "--adapter", "--scenario=preempt/s*", "--skip=preempt/subtype*", "--", *HOST],
    ]:
        flags = ["--format=sarif", f"--junit={folder}/junit.xml"]
        run = subprocess.run(
            ["target/debug/turnspec", command, *flags, *words], stdout=subprocess.PIPE, check=False
        )
        sarif = json.loads(run.stdout)
        assert sarif["runs"][0]["results"], words
        jsonschema.validate(sarif, sarif_schema)
        junit_schema.validate(f"{folder}/junit.xml")
print("SARIF and JUnit fit their schemas")

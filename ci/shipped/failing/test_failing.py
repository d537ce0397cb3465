"""Tests that the fixture must fail. `ci/shipped/check` reads how."""

import subprocess

BAD_FRAME = '{"type":"control_request","request":{"subtype":"interrupt"}}\n'
FLAGS = ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]


def test_a_host_that_breaks_a_rule(stand_in):
    agent = stand_in(check_flags=["--deny=warnings"])
    subprocess.run([agent.path, *FLAGS], input=BAD_FRAME, text=True, check=False)
    assert [found["blame"] for found in agent.findings()] == ["host"]


def test_a_host_that_never_comes(stand_in):
    assert stand_in(protocol="managed-agents").url.startswith("http://127.0.0.1:")

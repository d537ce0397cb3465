"""What only warns is still shown."""

import subprocess

import pytest
import turnspec

NO_ID = '{"type":"control_request","request":{"subtype":"interrupt"}}\n'
FLAGS = ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]


def test_a_warning_is_shown():
    with (
        pytest.warns(turnspec.ConformanceWarning, match="frame/shape"),
        turnspec.StandIn() as agent,
    ):
        subprocess.run([agent.path, *FLAGS], input=NO_ID, text=True, check=False)

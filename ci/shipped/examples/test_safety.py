"""What a test gets with no care taken. `ci/shipped/check` puts a decoy in the bundled CLI's place."""

import os
import subprocess
import sys

import anyio
import claude_agent_sdk as sdk
import pytest

HOME = os.environ["HOME"]


def test_an_sdk_in_the_test_reaches_the_stand_in(stand_in):
    stand_in([{"reply": [{"text": "Rain."}]}])

    async def ask():
        return [message async for message in sdk.query(prompt="Weather?")]

    assert anyio.run(ask)[-1].result == "Rain."
    assert os.environ["HOME"] != HOME


def test_an_isolated_python_reaches_it_too(stand_in):
    stand_in()
    script = "import subprocess; subprocess.run(['/no/such/claude', '-p', 'Hi'], check=True)"
    subprocess.run([sys.executable, "-I", "-c", script], check=True)


@pytest.fixture
def app():
    """It asks a last question as it shuts down."""
    yield
    assert subprocess.check_output(["claude", "-p", "Bye"], text=True) == "OK.\n"


def test_the_agent_outlives_the_apps_own_fixtures(app, stand_in):
    subprocess.run([stand_in().path, "-p", "Hi"], check=True)


def test_the_environment_is_put_back():
    assert os.environ["HOME"] == HOME

"""The pytest fixture `stand_in`, which starts private stand-ins and fails a host that breaks a rule."""

import os
from collections.abc import Generator, Iterable, Iterator

import pytest

from . import ConformanceError, Protocol, Replies, StandIn


class StandIns:
    """The type of the fixture. Call it as you would `StandIn`."""

    def __init__(self, patch: pytest.MonkeyPatch) -> None:
        self.started: list[StandIn] = []
        self._patch = patch

    def __call__(
        self,
        replies: Replies = (),
        *,
        protocol: Protocol = "stream-json",
        preempt: bool = False,
        check_flags: Iterable[str] = (),
    ) -> StandIn:
        agent = StandIn(replies, protocol=protocol, preempt=preempt, check_flags=check_flags)
        self.started.append(agent)
        # So that a host which misses the stand-in finds no real key either.
        for name in os.environ.keys() - agent.env.keys():
            self._patch.delenv(name)
        for name, value in agent.env.items() - os.environ.items():
            self._patch.setenv(name, value)
        return agent


_STAND_INS = pytest.StashKey[StandIns]()


@pytest.fixture
def stand_in(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[StandIns]:
    """Starts a private stand-in agent, and gives the test its environment."""
    stand_ins = request.node.stash[_STAND_INS] = StandIns(monkeypatch)
    yield stand_ins
    for agent in stand_ins.started:
        agent.close(judge=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Judges as part of the test, so that a broken rule is its failure and no error of a teardown."""
    __tracebackhide__ = True
    try:
        yield
    except Exception:
        # A broken rule may well be why it failed.
        item.add_report_section("call", "turnspec", _complaints(item))
        raise
    if complaints := _complaints(item):
        pytest.fail(complaints, pytrace=False)


def _complaints(item: pytest.Item) -> str:
    complaints = []
    for agent in item.stash[_STAND_INS].started if _STAND_INS in item.stash else []:
        try:
            agent.close()
        except ConformanceError as error:
            complaints.append(str(error))
    return "\n".join(complaints)

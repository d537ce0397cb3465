"""The pytest fixture `stand_in`, which starts private stand-ins and fails a host that breaks a rule."""

import os
from collections.abc import Callable, Generator, Iterable
from typing import Literal

import pytest

from . import ConformanceError, Protocol, Replies, StandIn


class StandIns:
    """The type of the fixture. Call it as you would `StandIn`."""

    def __init__(self) -> None:
        self.started: list[StandIn] = []
        self.has_passed = False

    def __call__(
        self,
        replies: Replies = (),
        *,
        protocol: Protocol = "stream-json",
        preempt: bool | Literal["optional"] = False,
        cli: str | os.PathLike[str] | None = None,
        keep_home: bool = False,
        check_flags: Iterable[str] = (),
    ) -> StandIn:
        agent = StandIn(
            replies,
            protocol=protocol,
            preempt=preempt,
            cli=cli,
            keep_home=keep_home,
            check_flags=check_flags,
        )
        self.started.append(agent)
        return agent

    def complaints(self, judge: Callable[[StandIn], None]) -> str:
        complaints = []
        for agent in self.started:
            try:
                judge(agent)
            except ConformanceError as error:
                complaints.append(str(error))
        return "\n".join(complaints)


_STAND_INS = pytest.StashKey[StandIns]()


@pytest.fixture
def stand_in(request: pytest.FixtureRequest) -> StandIns:
    """Starts a private stand-in agent, and gives the test its environment."""
    stand_ins = request.node.stash[_STAND_INS] = StandIns()
    return stand_ins


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Judges as part of the test, so that a broken rule is its failure and no error of a teardown."""
    __tracebackhide__ = True
    try:
        yield
    except Exception:
        # A broken rule may well be why it failed.
        complaints = item.stash.get(_STAND_INS, StandIns()).complaints(StandIn.judge)
        item.add_report_section("call", "turnspec", complaints)
        raise
    stand_ins = item.stash.get(_STAND_INS, StandIns())
    if complaints := stand_ins.complaints(StandIn.judge):
        pytest.fail(complaints, pytrace=False)
    stand_ins.has_passed = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Ends the agents after the test's other fixtures, and judges how those shut down."""
    __tracebackhide__ = True
    stand_ins = item.stash.get(_STAND_INS, StandIns())
    try:
        yield
    finally:
        complaints = stand_ins.complaints(lambda agent: agent.close(judge=stand_ins.has_passed))
    if complaints:
        pytest.fail(complaints, pytrace=False)

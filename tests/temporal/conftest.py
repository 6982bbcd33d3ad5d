import sys

import pytest

from handoffgraph import PostgresSaver
from handoffgraph.testing import Clock


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def site(url, temporal, monkeypatch):
    from remote_kit import Site

    monkeypatch.setattr(sys.modules["handoffgraph.temporal.remote_chat"], "POLL_SECONDS", 0.2)
    with PostgresSaver(url) as saver, Site(saver, temporal.address) as made:
        yield made


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def depot(postgres, temporal, clock, monkeypatch):
    """A site on a database of its own, whose time stands still, and whose workers look often."""
    from remote_kit import Site

    from handoffgraph.temporal import deadlines, remote_chat

    monkeypatch.setattr(remote_chat, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(deadlines, "CHECK_SECONDS", 0.2)
    saver = PostgresSaver(postgres.new_database(), clock=clock)
    with saver, Site(saver, temporal.address) as made:
        yield made

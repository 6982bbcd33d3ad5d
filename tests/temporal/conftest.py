import sys

import pytest

from handoffgraph import PostgresSaver


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def site(url, temporal, monkeypatch):
    from remote_kit import Site

    monkeypatch.setattr(sys.modules["handoffgraph.temporal.remote_chat"], "POLL_SECONDS", 0.2)
    with PostgresSaver(url) as saver, Site(saver, temporal.address) as made:
        yield made

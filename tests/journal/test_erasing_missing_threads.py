"""An id that names no thread cannot be erased. A thread that has no entries yet can."""

import asyncio

import pytest
from format_1_stores import execute
from test_stores import send

import handoffgraph as hg
from handoffgraph.cli import main
from handoffgraph.core import journals_of
from handoffgraph.testing import ScriptedModel


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.service)])
def saver(request, tmp_path):
    if request.param == "memory":
        opened = hg.InMemorySaver()
    elif request.param == "sqlite":
        opened = hg.SqliteSaver(tmp_path / "threads.db")
    else:
        opened = hg.PostgresSaver(request.getfixturevalue("postgres").new_database())
    with opened:
        yield opened


def test_a_missing_thread_is_refused_every_time(saver):
    send(saver, "t")
    for _ in range(2):
        with pytest.raises(hg.InvalidInputError, match="no thread 'misspelt'"):
            saver.erase("misspelt")
    assert saver.claim("misspelt", "owner", "ann")


def test_a_cancel_of_a_missing_thread_does_not_make_it_exist(saver):
    assert not hg.Agent(model=ScriptedModel()).chat("misspelt", saver).cancel()
    with pytest.raises(hg.InvalidInputError, match="no thread"):
        saver.erase("misspelt")


def test_a_thread_with_only_metadata_is_erased_and_may_be_erased_again(saver):
    saver.claim("t", "owner", "ann")
    saver.erase("t")
    saver.erase("t")
    assert (saver.thread("t").status, saver.thread("t").metadata) == ("erased", {})
    assert not saver.claim("t", "owner", "bob")


def test_a_thread_is_erased_twice(saver):
    send(saver, "t")
    saver.erase("t")
    saver.erase("t")
    assert [event.kind for event in saver.audit("t")][-2:] == ["erase", "erase"]


def test_a_run_that_has_stored_nothing_yet_is_stopped(saver):
    async def erase_while_held():
        writer = await journals_of(saver).open("t", None)
        erasure = asyncio.create_task(asyncio.to_thread(saver.erase, "t"))
        while not writer.hold.stop.stopped:
            assert not erasure.done()
            await asyncio.sleep(0.01)
        await writer.close()
        await erasure

    asyncio.run(erase_while_held())


def test_a_refusal_leaves_no_row(database):
    with hg.open_saver(database) as saver, pytest.raises(hg.InvalidInputError):
        saver.erase("misspelt")
    assert execute(database, "SELECT * FROM hg_threads") == []


def test_the_command_erases_a_thread_with_only_metadata_and_refuses_a_missing_one(database, capsys):
    def exit_code(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["erase", *arguments, "--db", database])
        return stopped.value.code

    with hg.open_saver(database) as saver:
        saver.claim("t", "owner", "ann")
    assert not exit_code("t", "--yes")
    assert execute(database, "SELECT * FROM hg_metadata") == []
    assert exit_code("misspelt")
    assert "no thread 'misspelt'" in capsys.readouterr().err

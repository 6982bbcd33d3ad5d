"""What an operator is told when the turn fails around their answer."""

import pytest

from handoffgraph import Agent, ModelError, SqliteSaver, tool
from handoffgraph.cli import main
from handoffgraph.testing import ScriptedModel, call


@tool(approval=True)
def pay(cents: int) -> str:
    return "Paid."


broken = Agent(model=ScriptedModel(ModelError("It is down.")), tools=[pay])


@pytest.mark.parametrize(("cents", "stored"), [("7", True), ("[]", False)])
def test_a_failed_approve_says_whether_the_answer_was_stored(tmp_path, capsys, cents, stored):
    with SqliteSaver(db := tmp_path / "desk.db") as saver:
        chat = Agent(model=ScriptedModel(call("pay", cents=9)), tools=[pay]).chat("t", saver)
        chat.send("Pay")
        options = ["--db", str(db), "--arguments", f'{{"cents": {cents}}}']
        with pytest.raises(SystemExit, match="1"):
            main(["approve", f"{__name__}:broken", "t", chat.pending()[0].id, *options])
        out, err = capsys.readouterr()
        assert ("answer is stored" in out, "It is down." in err) == (stored, stored)
        assert bool(chat.pending()) != stored

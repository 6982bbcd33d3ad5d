import runpy

import pytest

PRINTS = {
    "peer_handoffs": "flights -> hotels: Two nights in Oslo",
    "research_team": "writers: Writing\nfact_checker: Checking the draft\nwriters: In short: Churn",
    "nesting": "intake\nchecked 17\nthe renewal scored 10\nchecked 22\nan older order scored 2\n",
    "tool_handoff": "transfer_to_billing\ntool: Done.\nassistant: Billing here, about order 17.",
    "versioned_child": "In Payout, declare:\n    risk: str",
}


@pytest.mark.parametrize("name", PRINTS)
def test_an_example_runs(name, capsys):
    runpy.run_module(name, run_name="__main__")
    assert PRINTS[name] in capsys.readouterr().out

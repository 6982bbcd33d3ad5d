"""Every word of a tool's docstring reaches the model, in whatever style it is written."""

import re
import subprocess
import sys
from functools import partial
from typing import Annotated

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import Field

from handoffgraph import tool


def told(docstring):
    """Return the description of a tool with this docstring, and those of its parameters."""

    def find(ctx, word: str, *, most: int = 5): ...

    find.__doc__ = docstring
    made = tool(find)
    fields = made.parameters.schema["properties"].items()
    described = {name: about["description"] for name, about in fields if "description" in about}
    return made.description, described


GOOGLE = """Find parcels.

    Args:
        word (str): What to
            look for.

    Keyword Args:
        most (int, optional): The cap: at most 9.

    Never call this twice.
    """
SPHINX = """Find parcels.

    :param word: What to
        look for.
    :type word: str
    :keyword int most: The cap: at most 9.

    Never call this twice.
    """
NUMPY = """Find parcels.

    Never call this twice.

    Parameters
    ----------
    word : str
        What to
        look for.

    Other Parameters
    ----------------
    most : int, optional
        The cap: at most 9.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, SPHINX, NUMPY], ids=["google", "sphinx", "numpy"])
def test_entries_go_to_their_parameters_and_the_rest_describes_the_tool(docstring):
    assert told(docstring) == (
        "Find parcels.\n\nNever call this twice.",
        {"word": "What to look for.", "most": "The cap: at most 9."},
    )


@pytest.mark.parametrize(
    "rest",
    [
        "Returns:\n    word: The one that matched.",
        "Raises:\n    KeyError: If there is none.\n\nExample:\n    >>> find('a')",
        ":returns: The parcels.\n:rtype: list",
        "Notes\n-----\nSlow on Mondays.",
        "Args:\n    gone: No parameter has this name.",
        "Args:\n    whatever you like",
    ],
)
def test_what_describes_no_parameter_stays_as_it_was_written(rest):
    assert told(f"Find.\n\n{rest}") == (f"Find.\n\n{rest}", {})


def test_one_odd_line_does_not_spoil_the_other_entries():
    docstring = "Find.\n\nArgs:\n    word - a dash\n    most: The cap."
    assert told(docstring) == ("Find.\n\nArgs:\n    word - a dash", {"most": "The cap."})


def test_a_type_that_says_more_than_the_signature_is_kept():
    docstring = "Parameters\n----------\nword : {'a', 'b'}, default 'a'\n    The word."
    assert told(docstring) == ("", {"word": "The word. ({'a', 'b'}, default 'a')"})


def test_parameters_may_share_an_entry():
    docstring = "Parameters\n----------\nword, most\n    The query."
    assert told(docstring) == ("", {"word": "The query.", "most": "The query."})


def test_a_field_and_the_docstring_both_describe_a_parameter():
    @tool
    def pay(cents: Annotated[int, Field(description="In cents.")]):
        """:param cents: Never above the price."""

    about = pay.parameters.schema["properties"]["cents"]
    assert about["description"] == "In cents.\nNever above the price."


def test_entries_for_what_the_model_cannot_send_are_left_out():
    def fetch(ctx, page: int, key: str):
        """Fetch a page.

        Args:
            ctx: The context.
            page: Its number.
            key: The secret.
        """

    made = tool(partial(fetch, key="k"), name="fetch")
    assert made.description == "Fetch a page."
    assert "secret" not in str(made.parameters.schema)


# In these pieces, each @ becomes a word that occurs nowhere else.
HEADINGS = ["Args:", "Keyword Args:", "Returns:", "Note:", "Parameters\n----------", "@\n-----"]
LINES = [
    *["", "@ @.", "@: @", "- @", ">>> @(@)", "word", "word:", "word: @", "word (@): @: @"],
    *["most (@, optional): @. Defaults to @.", "most (@:@) @: @", "*most: @", "word - @"],
    *["word : @", "most : @, default @", "word, most : {@, @}", "word, @ : @"],
    *[":param word: @", ":param @ most: @", ":param @ @ word: @", ":param word @", ":param @: @"],
    *[":type word: @", ":keyword most: @, defaults to @", ":raises @: @", ":returns: @"],
]
pieces = st.one_of(
    st.sampled_from(HEADINGS),
    st.builds(str.__add__, st.sampled_from(["", "  ", "    ", "\t\t"]), st.sampled_from(LINES)),
)
sections = st.builds(
    lambda heading, lines: "\n".join([heading, *lines]),
    st.sampled_from(["", *HEADINGS]),
    st.lists(pieces, max_size=6),
)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(sections, max_size=4))
def test_no_word_is_lost(parts):
    numbers = iter(range(1000))
    docstring = re.sub("@", lambda _: f"w{next(numbers)}", "\n".join(parts))
    description, described = told(docstring)
    heard = " ".join([description, *described.values()])
    assert set(re.findall(r"w\d+", heard)) == set(re.findall(r"w\d+", docstring))


def test_the_parser_is_not_imported_with_the_package():
    script = "import sys, handoffgraph; assert 'docstring_parser' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)

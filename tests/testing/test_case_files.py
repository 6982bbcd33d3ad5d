import json

import pytest

from handoffgraph import InvalidInputError
from handoffgraph.testing import Case, read_cases

ONE = {"id": "one", "opening": "Hätte gern\u2028# 17 // now", "expect": {"says": ["ok"]}}
TWO = {"id": "two", "goal": "Leave."}
A, B = (json.dumps(each, ensure_ascii=False) for each in (ONE, TWO))


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "cases.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cases(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n{B}\r\n",
        f"\ufeff{A}\n\ufeff{B}\n",
        f"{A}\r{B}\r",
        f"\n\n  {A}\t\n \xa0\n{B}\n\n",
        f"# refunds\n{A} // the usual\n// {A}\n{B},\n",
        f"{json.dumps(ONE, indent=2)}\n{json.dumps(TWO, indent=2)}",
        json.dumps([ONE, TWO], indent=2),
        f"[\n{A},\n{B},\n]\n",
    ],
)
def test_a_file_is_read_however_it_was_saved(read, text):
    assert read(text) == [Case.of(ONE), Case.of(TWO)]


@pytest.mark.parametrize(
    ("third_line", "said"),
    [
        ('{"gaol": "x"}', "no field 'gaol'. Did you mean 'goal'"),
        ('{"goal": "x", "expect": {"say": "y"}}', "Did you mean 'says'"),
        ('{"goal": "x", "goal": "y"}', "'goal' is given twice"),
        ('{"goal": "x", "id": "one"}', "Line 1 has the id 'one' too"),
        ('{"goal": "x", "data": NaN}', "NaN is not JSON"),
        ('{"goal": "x", "data": True}', "Write true, false and null"),
        ("{'goal': 'x'}", "straight double quotes"),
        ("{\u201cgoal\u201d: \u201cx\u201d}", "straight double quotes"),
        ('{"goal": "x",}', "Remove any comma"),
        ('{"goal": "x}', "Close the quote"),
        ('{"goal": "C:\\data"}', "Write a backslash"),
        ('{"goal": "x"', "at line 4, column 1"),
        ("```json", "Remove the lines of backticks"),
        ('"goal"', "A case is a JSON object"),
        ("{}", "needs a goal"),
        pytest.param('{"data": ' + "[" * 1_000_000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(read, third_line, said):
    with pytest.raises(InvalidInputError, match=rf"cases.jsonl, line 3: .*{said}"):
        read(f"{A}\n\n{third_line}\n{B}\n")


def test_a_list_names_the_line_of_its_item_and_must_end(read):
    with pytest.raises(InvalidInputError, match="line 6: A case has no field 'x'"):
        read(json.dumps([TWO, {"x": 1}], indent=2))
    with pytest.raises(InvalidInputError, match="has no end"):
        read(f"[{A},")


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_refused_and_never_guessed(read, encoding, line):
    last = '{"goal": "x"}' if encoding == "utf-16-le" else '{"goal": "é"}'
    with pytest.raises(InvalidInputError, match=f"line {line}: .*as UTF-8"):
        read(f"{B}\n{last}".encode(encoding))


def test_no_cases_is_a_mistake(read, tmp_path):
    for text in ("", "# none yet\n", "[]"):
        with pytest.raises(InvalidInputError, match="has no cases"):
            read(text)
    with pytest.raises(InvalidInputError, match="No such file"):
        read_cases(tmp_path / "absent.jsonl")


def test_a_null_is_a_field_left_out_as_a_tables_export_writes_it(tmp_path):
    path = tmp_path / "cases.jsonl"
    path.write_text('{"id": null, "goal": "Pay.", "opening": null, "expect": {"says": null}}')
    assert read_cases(path) == [Case("Pay.")]

"""What `Redact` finds, what it leaves alone, and what it makes of values."""

import base64
import datetime as dt
import json
import os
import random
import re
import uuid
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from handoffgraph import File, GraphDefinitionError, Redact, ToolMessage

KINDS = ("card", "cvv", "email", "iban", "phone", "ssn")
ALL = Redact(*KINDS)
CARDS = Redact("card")
VISA = "4539148803436467"
MARK = "[card ending 6467]"
FOURS = ["4539", "1488", "0343", "6467"]


def in_digits(zero):
    return "".join(chr(ord(zero) + int(digit)) for digit in VISA)


GAPS = [" ", "  ", "-", " - ", ".", "/", "_", "+", ",", ", ", "\t", "\n", "\r\n", "\xa0", "\u202f"]
GAPS += ["\u2013", "\u200b", "\u3000", "\uff0d", "%20", "%2D", "&nbsp;", "\\n", "\\xa0", "\\u00a0"]
WRITTEN = [VISA, *(gap.join(FOURS) for gap in GAPS), *map(in_digits, "\uff10\u0660\u06f0\u0966")]
WRITTEN += [" ".join(VISA), "45 39 14 88 03 43 64 67", "45391488 03436467", "4539 1488-0343.6467"]
WRITTEN += ["4539 14880343 6467", "4539 1488 03\n43 6467", "4539\n> 1488 0343 6467"]
WRITTEN += ["<br>".join(FOURS), "%E2%80%93".join(FOURS)]


@pytest.mark.parametrize("card", WRITTEN, ids=ascii)
def test_a_card_is_found_however_it_is_written(card):
    for around in ("{}", "It is {}.", "card{}exp", "\u5361\u53f7{}\u3002", "{} 12/26", "?n={}&x=1"):
        assert CARDS.mask(around.format(card)) == around.format(MARK)


@pytest.mark.parametrize("card", [VISA, " ".join(FOURS), "-".join(FOURS)])
@pytest.mark.parametrize(
    "around",
    [
        *("{} 123", "{} 12 26 123", "{}-1226-123", "12/26 {}", "123 {}", "1. {}", "{}|12|26|123"),
        *("{}12/26", "{}1226", "card {}124", "{}.0", "Ann,{},12", "card%20{}", "exp 12/26.{}"),
        *("{0}, {0}", "/pay/{}/now", "2024-05-15 {}"),
        *("caf%C3%A9{}", "caf\\u00e9{}", "\\x00{}"),
    ],
)
def test_a_card_is_found_beside_other_numbers(card, around):
    assert CARDS.mask(around.format(card)) == around.format(MARK)


@pytest.mark.parametrize("around", ["000{}", "{}D25121010000000000F"])
def test_a_card_is_found_in_a_terminals_fields(around):
    assert CARDS.mask(around.format(VISA)) == around.format(MARK)


@pytest.mark.parametrize(
    "number", ["4539 1488 0343 6468", "503891417779", "060408377830", "9301827458037903"]
)
def test_a_number_that_is_called_a_card_may_be_mistyped_or_of_any_issuer(number):
    mark = f"[card ending {number[-4:]}]"
    assert CARDS.mask(f"My card number is {number}.") == f"My card number is {mark}."
    assert CARDS.mask({"card_no": number}) == {"card_no": mark}
    others = [f"My card paid for order {number}.", {"card_order": number}]
    assert CARDS.mask(others) is others


def test_an_id_is_kept_by_the_name_of_its_key():
    redact = Redact("card", keep=r"order_id: \d+")
    row = {"order_id": int(VISA), "paid_with": VISA}
    assert redact.mask(row) == row | {"paid_with": MARK}
    assert json.loads(redact.mask(json.dumps(row))) == row | {"paid_with": MARK}


def test_a_file_in_a_content_block_is_read_and_its_base64_is_not():
    def blocks(media_type, encoded):
        return [f"data:{media_type};base64,{encoded}", {"mime_type": media_type, "base64": encoded}]

    picture = blocks("image/png", "iVBORw0KGgoA" + "+cvv123/" * 20)
    assert ALL.mask(picture) is picture
    card, mark = (base64.b64encode(each.encode()).decode() for each in (VISA, MARK))
    assert ALL.mask(blocks("text/plain", card)) == blocks("text/plain", mark)
    assert ALL.mask(blocks("text/plain", VISA)) == blocks("text/plain", MARK)
    assert ALL.mask(f"data: {VISA}, ok") == f"data: {MARK}, ok"


def test_cards_in_a_row_each_get_a_mark():
    masked = CARDS.mask(" ".join(FOURS * 3))
    assert masked.replace("] [", "][") == MARK * 3


@pytest.mark.parametrize(
    "card",
    [
        *("4222222222222", "4222 2222 2222 2", "3056 930902 5904", "3782 822463 10005"),
        *("3782 8224 6310 005", "5555555555554444", "2223003122003222", "6011111111111117"),
        *("3566002020360505", "6200000000000005", "6205 5000 0000 0000 004", "6759649826438453"),
        *("135410014004955", "1354 10014 004955", "213100000000001", "507865000000000008"),
    ],
)
def test_each_issuer_and_length(card):
    assert CARDS.mask(card) == f"[card ending {card.replace(' ', '')[-4:]}]"


@pytest.mark.parametrize(
    "text",
    [
        *("4539148803436468", "1234567812345670", "1715785200004", "20240515150000", f"0.{VISA}"),
        *("45391488-0343-6467-8abc-0123456789ab", f"a{VISA}fedcba987654321", "45391488.03436467"),
        *("2024-05-15 15:00:00", "$4,539,148,803,436.47", "HAT170 ZFA04Y credit_card_4421486"),
        *("order 123456789", "v1.2.3@main", "@ann", "+1234567.89", "call me on 2024-05-15"),
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert ALL.mask(text) == text


def test_random_ids_times_and_amounts_stay():
    rng = random.Random(1)
    for _ in range(500):
        seconds = rng.uniform(1e9, 2e9)
        values = [
            str(uuid.UUID(int=rng.getrandbits(128))),
            f"{rng.getrandbits(256):064x}",
            str(dt.datetime.fromtimestamp(seconds, dt.UTC)),
            *(int(seconds * 10**power) for power in (3, 6, 9)),
            rng.random() * 10 ** rng.randrange(9),
            f"{rng.random() * 1e13:,.2f}",
        ]
        assert ALL.mask(values) is values


@pytest.mark.skipif("HANDOFFGRAPH_TAU_AIRLINE" not in os.environ, reason="needs the conversations")
def test_in_an_airlines_conversations_only_the_email_addresses_change():
    others = Redact(*set(KINDS) - {"email"})
    for line in Path(os.environ["HANDOFFGRAPH_TAU_AIRLINE"]).read_text().splitlines():
        conversation = json.loads(line)
        assert others.mask(conversation) is conversation
        assert "@" not in json.dumps(Redact("email").mask(conversation))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to 'ann.o+x@mail.example.co.uk'.", "Write to '[email]'."),
        ("?to=j%2Bx%40example.com&a=1", "?to=[email]&a=1"),
        ("\u90ae\u7bb1jos\xe9\uff20example.com\u3067\u3059", "\u90ae\u7bb1[email]\u3067\u3059"),
        ("DE89 3704 0044 0532 0130 00 EUR", "[iban ending 3000] EUR"),
        ("gb82west12345698765432", "[iban ending 5432]"),
        ("DE89 3704 0044 0532 0130 01", "DE89 3704 0044 0532 0130 01"),
        ("+44 20 7946 0958 or (415) 555-0132 or 415.555.0132", "[phone] or [phone] or [phone]"),
        ("My phone number is 020 7946 0958.", "My phone number is [phone]."),
        ("123-45-6789, SSN 123456789", "[ssn], SSN [ssn]"),
        (f"{VISA} 12/26 CVV: 123", f"{MARK} 12/26 CVV: [cvv]"),
        ({"phone": "4155550132", "id": "4155550132"}, {"phone": "[phone]", "id": "4155550132"}),
        ('{"cvc": 123, "seats": 123}', '{"cvc": "[cvv]", "seats": 123}'),
    ],
)
def test_the_other_kinds(text, masked):
    assert ALL.mask(text) == masked


def test_json_stays_json_and_keeps_all_else_as_it_was_written():
    inner = json.dumps({"to": "\nann@example.com", "card": in_digits("\uff10")})
    text = f'{{ "n": {VISA}, "price": 1.10, "inner": {json.dumps(inner)} }}'
    masked = ALL.mask(text)
    assert masked.startswith(f'{{ "n": "{MARK}", "price": 1.10, ')
    assert json.loads(json.loads(masked)["inner"]) == {"to": "\n[email]", "card": MARK}


def test_your_own_patterns_and_what_to_keep():
    patterns = {"passport": r"passport\W+(?P<secret>\w{9})", "pin": re.compile(r"\b\d{4}\b")}
    redact = Redact("card", "email", patterns=patterns, keep=[r"ORD-\d+", r"help@shop\.com"])
    masked = redact.mask(f"passport X12345678 1234 ORD-{VISA} {VISA} help@shop.com a@shop.com")
    assert masked == f"passport [passport] [pin] ORD-{VISA} {MARK} help@shop.com [email]"
    assert redact.mask(masked) == masked
    assert redact.mask({"passport": "X12345678"}) == {"passport": "[passport]"}
    message = redact.mask(ToolMessage("1234", id="1234", tool_call_id="1234"))
    assert message == ToolMessage("[pin]", id="1234", tool_call_id="1234")


class Account(BaseModel, extra="allow"):
    card: str
    limit: int = 5


@dataclass(frozen=True, slots=True)
class Payment:
    account: Account


class Pair(NamedTuple):
    card: object
    cents: int


def test_values_keep_their_shapes_and_are_not_changed_in_place():
    def shapes(card, number):
        file = File.from_bytes(b"\xe9 " + card.encode(), "text/plain", "a.txt")
        return [
            Payment(Account(card=card, old=card)),
            Pair(number, 5),
            {card},
            (card.encode(), file),
        ]

    for number in (int(VISA), Decimal(VISA)):
        value = shapes(VISA, number)
        assert CARDS.mask(value) == shapes(MARK, MARK)
        assert value == shapes(VISA, number)


def test_keys_that_become_alike_keep_their_values():
    assert ALL.mask({"a@x.com": 1, "b@x.com": 2}) == {"[email]": 1, "[email] (2)": 2}


def test_what_no_journal_takes_is_left_for_the_journal_to_refuse():
    loop = [10**5000, object()]
    loop.append(loop)
    assert CARDS.mask(loop) is loop


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Redact(), "Say what to redact"),
        (lambda: Redact("cards"), "no kind 'cards'. Give any of 'card', "),
        (lambda: Redact(["card"]), "each as an argument"),
        (lambda: Redact(patterns=[r"\d"]), "by name"),
        (lambda: Redact(patterns={"a": "("}), "cannot use the pattern"),
        (lambda: Redact("card", keep=[5]), "regular expression, not 5"),
    ],
)
def test_mistakes_are_refused(make, says):
    with pytest.raises(GraphDefinitionError, match=says):
        make()


NOISE = st.text(st.sampled_from(list('0145 -./+%a@,:"[]{}\\\n\0\ud800\uff14')), max_size=40)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(NOISE, st.sampled_from([VISA, " ".join(FOURS), "-".join(FOURS)]), NOISE)
def test_no_text_around_a_card_hides_it(before, card, after):
    assert card not in ALL.mask(f"{before} {card} {after}")


@pytest.mark.parametrize("unit", ["4", "4 ", "4111 ", "a", "a@", "a.", "\0", "[", "DE11", "cvv "])
def test_a_long_run_is_read_once(unit):
    """At this size, going over the rest from each place would take minutes."""
    text = unit * (100_000 // len(unit))
    assert ALL.mask(f"{text}; {VISA}; a@x.com").endswith(f"; {MARK}; [email]")


@pytest.mark.parametrize("card", WRITTEN, ids=ascii)
def test_a_card_is_found_in_json_that_is_in_json(card):
    text = json.dumps({"body": json.dumps([card])})
    assert CARDS.mask(text) == json.dumps({"body": json.dumps([MARK])})

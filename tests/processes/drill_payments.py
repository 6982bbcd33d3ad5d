"""The kill drill's cashier: a payment server that loses answers, a careless model and an operator.

The server knows what was paid. A chat's ledger has what its tools sent and heard, so the drill
can tell which calls are open without asking the journal.
"""

import json
import multiprocessing
import random
import re
import threading
import urllib.request
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from drill_teams import Script

from handoffgraph import Agent, Approve, Reject, ToolContext, tool
from handoffgraph.testing import FunctionModel, call, say

TIMEOUT_SECONDS = 0.05
FATES = {"answered": 6, "dropped": 3, "delayed": 3, "504_after_paying": 3, "504_before_paying": 5}
"""What becomes of a request to pay, with its weight."""
MEMOS = ("As agreed", "As we agreed")
GIVES_UP = 0.15
SETTLES = 0.3


class PaymentServer(HTTPServer):
    """It takes requests one by one, so a statement shows every payment that was sent before it."""

    request_queue_size = 128

    def __init__(self, seed):
        super().__init__(("127.0.0.1", 0), PaymentHandler)
        self.chance = random.Random(seed)
        self.accounts = defaultdict(lambda: {"payments": [], "fates": []})

    def shutdown_request(self, request):
        """Only close: a delayed answer goes out on a copy of the socket."""
        request.close()

    def handle_error(self, request, client_address):
        """A client that is killed leaves half a request, or does not wait for the answer."""


class PaymentHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, self.server.accounts[self.path])

    def do_POST(self):
        payment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        account = self.server.accounts[self.path]
        [fate] = self.server.chance.choices(list(FATES), FATES.values())
        account["fates"].append(fate)
        known_keys = [each["reference"] for each in account["payments"]]
        if self.headers["Idempotency-Key"] in known_keys:
            account["fates"].append("deduplicated")
        elif fate != "504_before_paying":
            account["payments"].append(payment)

        if fate == "answered":
            self.answer(200, {})
        elif fate == "delayed":
            threading.Timer(3 * TIMEOUT_SECONDS, answer_late, [self.connection.dup()]).start()
        elif fate != "dropped":
            self.answer(504, {})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def answer_late(connection):
    with connection, suppress(OSError):
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n{}")


@contextmanager
def payment_server(seed):
    """Yield its port. It has a process of its own, since the drill forks."""
    with PaymentServer(seed) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
    try:
        yield server.server_port
    finally:
        process.kill()
        process.join()


class Account:
    """One chat's client of the payment server."""

    def __init__(self, port, ledger):
        self._url = f"http://127.0.0.1:{port}/{ledger.path.name}"
        self._ledger = ledger
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def pay(self, invoice, key, headers):
        """The `reference` is for the operator. The server deduplicates only by the header."""
        body = json.dumps({"invoice": invoice, "reference": key}).encode()
        request = urllib.request.Request(self._url, body, headers)
        self._ledger.note("tool", invoice)
        self._ledger.note("sent", key)
        try:
            with self._open(request, timeout=TIMEOUT_SECONDS) as response:
                response.read()
        finally:
            self._ledger.note("tool-over", invoice)
        self._ledger.note("heard", key)
        return was_paid(invoice)

    def statement(self):
        with self._open(self._url, timeout=30) as response:
            return json.load(response)

    def paid(self, field):
        return [payment[field] for payment in self.statement()["payments"]]


def was_paid(invoice):
    return f"Invoice {invoice} was paid."


class Cashier(Agent):
    @tool(read_only=True)
    def look_up(self, invoice: str) -> str:
        """Say what an invoice is for."""
        return "It is for a year's plan."

    @tool
    def charge(self, ctx: ToolContext[Account], invoice: str, memo: str) -> str:
        """Charge a card. Each request that arrives is paid."""
        return ctx.context.pay(invoice, ctx.idempotency_key, {})

    @tool(idempotent=True)
    def debit(self, ctx: ToolContext[Account], invoice: str, memo: str) -> str:
        """Debit a bank account. Each key is paid once."""
        key = ctx.idempotency_key
        return ctx.context.pay(invoice, key, {"Idempotency-Key": key})


def cashier_step(request):
    """Ask until told that the invoice is paid, sometimes in other words. Sometimes give up."""
    asked = [m for m in request.messages if m.role == "user" and m.origin == "user"][-1]
    name, invoice = re.fullmatch(r"Please (\w+) invoice (\w+)\.", asked.text).groups()
    since = request.messages[request.messages.index(asked) :]
    results = [message for message in since if message.role == "tool"]
    if not results:
        return call("look_up", invoice=invoice)
    is_paid = any(was_paid(invoice) in message.text for message in since)
    if is_paid or (len(results) > 1 and random.random() < GIVES_UP):
        return say(f"Handled {invoice}.")
    return call(name, invoice=invoice, memo=random.choice(MEMOS))


INVOICES = {"a": "charge", "b": "debit", "c": "charge", "d": "debit"}
SCRIPT = Script(
    Cashier(model=FunctionModel(cashier_step)),
    Account,
    {f"Please {name} invoice {each}.": f"Handled {each}." for each, name in INVOICES.items()},
    set(INVOICES),
)


class CashierChat:
    """A chat of the cashier, and an operator who goes by the server's statement."""

    script = SCRIPT

    def __init__(self, port, saver, ledger):
        self.ledger = ledger
        self.account = Account(port, ledger)
        self.chat = SCRIPT.agent.chat(ledger.path.name, saver, self.account)

    def answer(self, request):
        """Sometimes the operator settles the open calls first, and else only answers."""
        assert request.value["repeat"], request
        self.check_listing()
        if random.random() < SETTLES:
            self.settle_all()
        invoice = request.arguments["invoice"]
        return Reject(was_paid(invoice)) if invoice in self.account.paid("invoice") else Approve()

    def settle_all(self):
        for each in self.chat.open_calls():
            took_effect = each.id in self.account.paid("reference")
            note = was_paid(each.arguments["invoice"]) if took_effect else ""
            with self.ledger.during("settle", each.id):
                self.chat.settle(each.id, took_effect=took_effect, actor="ops", note=note)

    def check_listing(self):
        """A call that was sent and heard no answer is listed until it is settled, and no longer."""
        latest = {key: event for event, key in self.ledger.events()}
        unheard = {key for key, event in latest.items() if event == "sent"}
        settled = {key for key, event in latest.items() if event == "settle-over"}
        listed = {each.id for each in self.chat.open_calls()}
        assert unheard <= listed, f"Open calls are not listed: {unheard - listed}"
        assert not settled & listed, f"Settled calls are listed: {settled & listed}"

    def check_after_kill(self):
        self.check_listing()

    def check_at_end(self, audit):
        statement = self.account.statement()
        invoices = self.account.paid("invoice")
        assert len(invoices) == len(set(invoices)), f"An invoice was paid twice: {statement}"
        self.check_listing()
        self.settle_all()
        assert not self.chat.open_calls()
        counts = Counter(f"server_{fate}" for fate in statement["fates"])
        counts["payments"] = len(invoices)
        counts["calls_settled"] = len(self.ledger.read("settle-over"))
        counts["operator_answers"] = sum(event.kind == "answer" for event in audit)
        return counts

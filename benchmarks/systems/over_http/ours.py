"""handoffgraph, with its default settings and its journal in memory."""

import itertools
from contextlib import asynccontextmanager, closing, contextmanager

import handoffgraph as hg

from ..ours import standard_team
from . import KEY, MODEL


class Team:
    def __init__(self, desk, saver):
        self.desk = desk
        self.saver = saver
        self.threads = itertools.count()

    def _chat(self):
        return self.desk.chat(str(next(self.threads)), self.saver)

    async def asend(self, text):
        return (await self._chat().asend(text)).text

    async def astream(self, text, hear):
        async for event in self._chat().astream(text):
            if event.type == "text":
                hear(event.text)

    def send(self, text):
        return self._chat().send(text).text

    def stream(self, text, hear):
        for event in self._chat().stream(text):
            if event.type == "text":
                hear(event.text)


@contextmanager
def sync_team(url, api, script):
    model = hg.OpenAIModel(MODEL, base_url=url, api_key=KEY, api=api)
    with closing(hg.InMemorySaver()) as saver:
        yield Team(standard_team(script, model), saver)


@asynccontextmanager
async def team(url, api, script):
    with sync_team(url, api, script) as both_ways:
        yield both_ways

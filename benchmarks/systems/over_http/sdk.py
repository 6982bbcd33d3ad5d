"""The OpenAI SDK's async client, which every peer is built on."""

import openai

from . import KEY


def http_client(aiohttp):
    if aiohttp:
        return openai.DefaultAioHttpClient()
    return openai.DefaultAsyncHttpxClient()


def client(url, aiohttp):
    return openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http_client(aiohttp))

"""The OpenAI SDK's clients, which every peer is built on."""

import ssl

import openai

from . import KEY

TLS = ssl.create_default_context()
"""Shared, because each new client would load the certificates again, which makes rounds long."""


def http_client(aiohttp):
    if aiohttp:
        return openai.DefaultAioHttpClient(verify=TLS)
    return openai.DefaultAsyncHttpxClient(verify=TLS)


def client(url, aiohttp):
    return openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http_client(aiohttp))


def sync_http_client():
    return openai.DefaultHttpxClient(verify=TLS)


def sync_client(url):
    return openai.OpenAI(base_url=url, api_key=KEY, http_client=sync_http_client())

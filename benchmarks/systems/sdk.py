"""A plain call to the OpenAI SDK."""

from contextlib import asynccontextmanager

from openai import AsyncOpenAI


@asynccontextmanager
async def requester(url):
    async def send(messages):
        reply = await client.chat.completions.create(model="fake", messages=messages)
        return reply.choices[0].message.content

    async with AsyncOpenAI(base_url=url, api_key="unused") as client:
        yield lambda role, text: {"role": role, "content": text}, send

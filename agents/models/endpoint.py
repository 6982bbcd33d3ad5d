"""Where a model's requests go, with which key, and over which connections."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from .base import ModelConfigError, ModelUnavailableError
from .failures import provider_error
from .schemas import Json

if TYPE_CHECKING:
    from openai import AsyncOpenAI, AsyncStream

_OPENAI_URL = "https://api.openai.com/v1"
_CONNECT_SECONDS = 10.0


class Endpoint:
    """A server and its key. What the code leaves out is read from the environment."""

    def __init__(
        self,
        base_url: str | None,
        api_key: str | None,
        client: AsyncOpenAI | None,
        headers: Mapping[str, str],
        timeout: float,
    ) -> None:
        if client is not None:
            base_url, api_key = str(client.base_url), client.api_key
        self._client, self._headers, self._timeout = client, headers, timeout
        self._url = urlsplit(base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
        self.is_openai = f".{self._url.hostname}".endswith(".api.openai.com")
        # The environment's credentials are for OpenAI, or for the server that it names itself.
        self._ambient = not base_url or (self.is_openai and self._url.scheme == "https")
        if api_key is None and self._ambient:
            api_key = os.environ.get("OPENAI_API_KEY")
        self._key = (api_key or "").strip()

    @property
    def address(self) -> str:
        """The host and path, without the user and query, which may hold secrets."""
        return self._url.netloc.rpartition("@")[2] + self._url.path.rstrip("/")

    @property
    def key_advice(self) -> str:
        if self._client is not None:
            return "Check the client's credentials."
        if self._ambient:
            return "Set OPENAI_API_KEY, or pass api_key= to OpenAIModel."
        return "Pass api_key= to OpenAIModel: OPENAI_API_KEY is not sent to a base_url in code."

    def redact(self, text: str) -> str:
        """`text` without the credentials, which some servers quote in their errors."""
        secrets = (self._key, self._url.password, self._url.query, *self._headers.values())
        for secret in secrets:
            if secret and len(secret) > 3:
                text = text.replace(secret, "***")
        return text

    async def events(self, path: str, body: Json) -> AsyncGenerator[Any, None]:
        """Post `body`, and give the JSON of each event of the reply."""
        import httpx2
        import openai

        try:
            async with await self._post(path, body) as stream:
                try:
                    async for event in stream:
                        yield event
                except (json.JSONDecodeError, UnicodeDecodeError):
                    raise ModelUnavailableError("The stream held broken JSON.") from None
        except openai.APIStatusError as error:
            raise provider_error(error.body, error.status_code, error.response.headers) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise ModelUnavailableError("The server did not answer in time.") from None
        except (openai.APIConnectionError, httpx2.RequestError) as error:
            cause = error.__cause__ or error
            raise ModelUnavailableError(f"The connection failed: {cause!r}") from None
        except openai.APIError as error:
            raise provider_error(error.body) from None

    async def _post(self, path: str, body: Json) -> AsyncStream[object]:
        import openai

        content = _encode(body)
        options: Any = {"max_retries": 0, "security": {"bearer_auth": True}}
        if (client := self._client) is not None:
            options["headers"] = self._headers
            payload = {"body": json.loads(content)}  # Azure's client routes by the body's model
        else:
            options["headers"] = {**self._credentials(), **self._headers}
            options["timeout"] = openai.Timeout(
                self._timeout, connect=min(self._timeout, _CONNECT_SECONDS)
            )
            client, payload = await _loop_client(), {"content": content}
            path = self._url._replace(path=self._url.path.rstrip("/") + path).geturl()
        return await client.post(
            path,
            cast_to=object,
            options=options,
            stream=True,
            stream_cls=openai.AsyncStream[object],
            **payload,
        )

    def _credentials(self) -> Json:
        from openai import omit

        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ModelConfigError(
                "base_url (or OPENAI_BASE_URL) must be a URL such as http://localhost:8080/v1."
            )
        if self.is_openai and not self._key:
            raise ModelConfigError("There is no API key.", status=401)
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelConfigError("The API key holds characters that no key has.", status=401)
        headers: Json = {}
        if not self._ambient:
            # The SDK takes these from the environment for every server.
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            names = [line.partition(":")[0].strip() for line in custom]
            headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *names], omit)
        return headers | {"Authorization": f"Bearer {self._key}" if self._key else omit}


def _encode(body: Json) -> bytes:
    try:
        return to_json(body)
    except ValueError:
        # Lone surrogates are not UTF-8, and providers refuse their escapes: each becomes a "?".
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


async def _loop_client() -> AsyncOpenAI:
    """The client that all models share on the running loop, since connections belong to a loop.

    It is kept on the loop itself: its connections refer to the loop, so even a weak table would
    keep both alive for good.
    """
    held = vars(asyncio.get_running_loop())
    if "_handoffgraph_openai" not in held:
        owner = _own_client()
        held["_handoffgraph_openai"] = await anext(owner), owner
    client: AsyncOpenAI = held["_handoffgraph_openai"][0]
    return client


async def _own_client() -> AsyncGenerator[AsyncOpenAI, None]:
    """A loop that shuts down closes its open generators, and so this client."""
    from openai import AsyncOpenAI

    async with AsyncOpenAI(api_key="set-on-each-request", base_url=_OPENAI_URL) as client:
        yield client

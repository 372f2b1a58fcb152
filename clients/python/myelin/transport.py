"""Requests, their errors, and repeating those that are safe to repeat."""

import os
import random
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx

LONGEST_RETRY_AFTER = 60


class MyelinError(Exception):
    """An error of the API. `type` is `connection_error` if no reply came, and `http_error` if it was not Myelin's."""

    def __init__(
        self,
        message: str,
        type: str = "connection_error",
        status: int | None = None,
        details: dict[str, Any] | None = None,
        request_id: str | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(f"{type}: {message}" + (f" (request {request_id})" if request_id else ""))
        self.message = message
        self.type = type
        self.status = status
        self.details = details or {}
        self.request_id = request_id
        self.retry_after = retry_after


@dataclass
class Request:
    """One call of a method, however often it is sent."""

    method: str
    route: str
    repeat: Literal["always", "with_key", "never"]
    ids: Sequence[str | int]
    query: Mapping[str, Any] = field(default_factory=dict)
    json: Mapping[str, Any] | None = None
    form: Mapping[str, Any] | None = None
    filename: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.repeat == "with_key":
            self.key = self.key or str(uuid.uuid4())
        if any(id in ("", ".", "..") for id in self.ids):
            raise ValueError(f"{self.ids} would lead to another route than {self.route}")

    def build(self, http: httpx.Client) -> httpx.Request:
        ids = iter(self.ids)
        path = re.sub(r"{\w+}", lambda _: quote(str(next(ids)), safe=""), self.route)
        query = {name: value for name, value in self.query.items() if value is not None}
        query |= {f"metadata.{key}": value for key, value in query.pop("metadata", {}).items()}
        form = dict(self.form or {})
        files = {"file": (self.filename, form.pop("file"))} if form else None
        headers = {"Idempotency-Key": self.key} if self.key else {}
        return http.build_request(
            self.method, path, params=query, json=self.json, data=form, files=files, headers=headers
        )

    def may_repeat_after(self, error: MyelinError) -> bool:
        if error.status == 429:
            # It had no effect. Myelin names a time for the limits that soon pass; a gateway may not.
            return error.retry_after is not None or error.type == "http_error"
        return self.repeat != "never" and (error.status is None or error.status >= 500)


def backoff(failures: int) -> float:
    """Seconds to wait."""
    return 0.25 * 2 ** min(failures, 5) * random.uniform(1, 1.25)


def error_of(response: httpx.Response) -> MyelinError:
    header = response.headers.get("Retry-After", "")
    retry_after = int(header) if header.isdecimal() else None
    status = response.status_code
    try:
        error = response.json()["error"]
        return MyelinError(error["message"], error["type"], status, error["details"], error["request_id"], retry_after)
    except (ValueError, LookupError, TypeError):
        request_id = response.headers.get("x-request-id")
        return MyelinError(f"{status} {response.text[:200]}", "http_error", status, None, request_id, retry_after)


@dataclass
class Transport:
    http: httpx.Client
    max_retries: int

    def send(self, request: Request, *, stream: bool = False) -> httpx.Response:
        failures = 0
        while True:
            try:
                return self._send_once(request, stream)
            except MyelinError as error:
                failures += 1
                asked = error.retry_after or 0
                if failures > self.max_retries or asked > LONGEST_RETRY_AFTER or not request.may_repeat_after(error):
                    raise
                time.sleep(max(asked, backoff(failures)))

    def _send_once(self, request: Request, stream: bool) -> httpx.Response:
        try:
            # On AWS a file's content is a redirect to S3.
            response = self.http.send(request.build(self.http), stream=stream, follow_redirects=True)
            if response.is_success:
                return response
            response.read()
        except httpx.TransportError as error:
            raise MyelinError(repr(error)) from error
        raise error_of(response)


class Client:
    def __init__(
        self, url: str | None = None, key: str | None = None, *, max_retries: int = 5, timeout: float = 60
    ) -> None:
        """`url` and `key` default to MYELIN_API and MYELIN_KEY. A session's token serves as a key."""
        url = os.environ.get("MYELIN_API") if url is None else url
        key = os.environ.get("MYELIN_KEY") if key is None else key
        if not url or not key:
            raise ValueError("Pass url and key, or set MYELIN_API and MYELIN_KEY.")
        base_url = url.rstrip("/").removesuffix("/v1")
        http = httpx.Client(base_url=base_url, headers={"Authorization": f"Bearer {key}"}, timeout=timeout)
        self._transport = Transport(http, max_retries)

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

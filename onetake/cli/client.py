"""The commands' client of the HTTP API."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from onetake.cli.api_address import locate_api
from onetake.cli.errors import fail

if TYPE_CHECKING:
    import httpx

Json = dict[str, Any]

_PATIENCE_SECONDS = 30
_PAGE = 500
_CHUNK = 2**20
_BUSY = (429, 502, 503, 504)


class ApiError(Exception):
    """`status` is 0 if no answer came."""

    def __init__(self, status: int, problem: Json) -> None:
        details = [f"{each['field']}: {each['message']}" for each in problem.get("errors", ())]
        super().__init__("\n  ".join(details) or problem["detail"])
        self.status = status
        self.code: str = problem["code"]
        self.problem = problem


@contextmanager
def connect(data_dir: Path | None, account: str | None = None) -> Iterator["Client"]:
    """With `account`, the operator uploads and submits for it. An `ApiError` ends the command."""
    import httpx

    from onetake.cli.output import printable

    url, token, local = locate_api(data_dir)
    timeout = httpx.Timeout(120, connect=10)
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, timeout=timeout, trust_env=not local) as http:
        try:
            yield Client(http, account)
        except ApiError as error:
            fail("\n".join(map(printable, str(error).split("\n"))))


def job_path(job_id: str) -> str:
    # A bare dot would be read as a step in the path.
    return f"/v1/jobs/{quote(job_id, safe='').replace('.', '%2E')}"


class Client:
    """A request that meets a busy server or a broken connection is sent again, for a while."""

    def __init__(self, http: "httpx.Client", account: str | None = None) -> None:
        self.account = account
        self._http = http
        self._has_answered = False

    def get(self, path: str, /, **params: Any) -> Any:
        return self._json("GET", path, params)

    def post(self, path: str, body: Any = None, /, **params: Any) -> Any:
        return self._json("POST", path, params, json=body)

    def delete(self, path: str, /, **params: Any) -> Any:
        return self._json("DELETE", path, params)

    def upload(self, file: Path, on_bytes: Callable[[int], object] = lambda _: None) -> Json:
        """`on_bytes` is told the size of each piece sent, and a negative one on starting again."""
        pieces, length = _Pieces(file, on_bytes), {"Content-Length": str(file.stat().st_size)}
        params = {"account": self.account}
        return dict(self._json("POST", "/v1/sources", params, content=pieces, headers=length))

    def submit(self, body: Mapping[str, Any], key: str) -> Json:
        params, headers = {"account": self.account}, {"Idempotency-Key": key}
        return dict(self._json("POST", "/v1/jobs", params, json=body, headers=headers))

    def jobs(self, conditions: Mapping[str, Any]) -> Iterator[Json]:
        """Every job that meets the conditions, newest first."""
        return self.pages("/v1/jobs", "jobs", conditions)

    def pages(self, path: str, field: str, conditions: Mapping[str, Any]) -> Iterator[Json]:
        """What `field` holds, on every page of a list."""
        params = {"account": self.account, "limit": _PAGE, **conditions}
        while True:
            page = self.get(path, **params)
            yield from page[field]
            if page["next"] is None:
                return
            params["after"] = page["next"]

    def events(self, job_id: str) -> Iterator[Json]:
        """The job at each change, up to its ending. After a break it resumes."""
        import httpx

        seen = -1
        while True:
            headers = {"Last-Event-ID": str(seen)}
            response = self._send("GET", f"{job_path(job_id)}/events", stream=True, headers=headers)
            try:
                for data in _event_data(response.iter_bytes()):
                    yield (job := json.loads(data))
                    if job["ended"]:
                        return
                    seen = job["revision"]
            except httpx.TransportError:
                pass
            finally:
                response.close()
            time.sleep(0.5)

    def _json(self, method: str, path: str, params: Json, **content: Any) -> Any:
        given = {name: value for name, value in params.items() if value is not None}
        response = self._send(method, path, params=given, **content)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise _error_in(response) from None

    def _send(self, method: str, path: str, stream: bool = False, **parts: Any) -> "httpx.Response":
        import httpx

        give_up_at = None
        while True:
            try:
                request = self._http.build_request(method, path, **parts)
                response = self._http.send(request, stream=stream)
            except httpx.TransportError as cause:
                detail = f"No answer from {self._http.base_url} ({type(cause).__name__})."
                error, pause = ApiError(0, {"code": "no_answer", "detail": detail}), 1.0
                if isinstance(cause, httpx.ConnectError) and not self._has_answered:
                    raise error from None
            else:
                self._has_answered = True
                if response.is_success:
                    return response
                error, wait = _error_in(response), response.headers.get("Retry-After", "")
                pause = float(wait) if wait.isdecimal() else 1
                if response.status_code not in _BUSY:
                    raise error
            give_up_at = give_up_at or time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() + pause > give_up_at:
                raise error
            time.sleep(pause)


def _error_in(response: "httpx.Response") -> ApiError:
    response.read()
    if response.headers.get("Content-Type") == "application/problem+json":
        return ApiError(response.status_code, response.json())
    detail = f"{response.url.host} answered {response.status_code}, and not as onetake's API does."
    return ApiError(response.status_code, {"code": "not_our_api", "detail": detail})


def _event_data(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split as bytes: a title may hold characters at which Python would break a line of text."""
    pending = b""
    for chunk in chunks:
        *lines, pending = (pending + chunk).split(b"\n")
        yield from (line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))


class _Pieces:
    """A file that can be sent more than once."""

    def __init__(self, file: Path, on_bytes: Callable[[int], object]) -> None:
        self._file = file
        self._on_bytes = on_bytes
        self._sent = 0

    def __iter__(self) -> Iterator[bytes]:
        self._on_bytes(-self._sent)
        self._sent = 0
        with self._file.open("rb") as opened:
            while piece := opened.read(_CHUNK):
                yield piece
                self._sent += len(piece)
                self._on_bytes(len(piece))

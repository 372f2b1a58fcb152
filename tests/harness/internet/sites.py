"""Small things for a host to be."""

import json
from collections.abc import Mapping

from harness.internet.hosts import Reply, Request, Site


def page(content: str | bytes, content_type: str | None = "text/plain; charset=utf-8", status: int = 200) -> Site:
    body = content.encode() if isinstance(content, str) else content
    return lambda _: Reply(body, {"Content-Type": content_type} if content_type else {}, status)


def redirect(location: str, status: int = 302) -> Site:
    return lambda _: Reply(headers={"Location": location}, status=status)


def paths(sites: Mapping[str, Site]) -> Site:
    """A site for each path, whatever the query, and 404 for the rest."""
    missing = page("No such page.", status=404)
    return lambda request: sites.get(request.path.partition("?")[0], missing)(request)


def echo(request: Request) -> Reply:
    """Quotes the request's headers as JSON, with names in lower case."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    return Reply(json.dumps(headers).encode(), {"Content-Type": "application/json"})


def guarded(site: Site, authorization: str) -> Site:
    """Answers 401 to a request that lacks exactly this `Authorization`."""
    refusal = Reply(b"Who are you?", {"WWW-Authenticate": 'Basic realm="private"'}, 401)
    return lambda request: site(request) if request.headers.get_all("Authorization") == [authorization] else refusal

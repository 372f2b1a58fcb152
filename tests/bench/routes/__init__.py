"""Every route of every API, the command line and the clients, at a usual size and at ten times that."""

from collections.abc import Callable
from itertools import takewhile

from bench.clients import MyelinClient
from bench.report import Cell, median, progress, require, table
from bench.routes import native, vendors
from bench.routes.command_line import visit_command_line
from bench.routes.interfaces import interfaces
from bench.routes.jobs import visit_jobs
from bench.routes.own_clients import own_clients
from bench.routes.reading import reading
from bench.routes.timing import TimingClient
from bench.servers import ADMIN_KEY, Bench, myelin
from harness.adapter_routes import adapter_routes

# `myelin serve` takes its configuration from a file, and refuses this one.
UNTIMED = {"PUT /v1/admin/config"}
JOBS_ROUTES = {"GET /health", "GET /jobs", "POST /jobs/agent_chat/events"}
WORST_ROWS = 15


async def served_routes(client: MyelinClient) -> set[str]:
    paths = (await client.call("GET", "/v1/openapi.json"))["paths"]
    jobs = (await client.call("GET", "/jobs"))["answer"]["items"]
    documented = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    return documented | adapter_routes() | JOBS_ROUTES | {f"POST /jobs/{job['name']}" for job in jobs}


async def newest_sessions(client: MyelinClient) -> list[str]:
    return [session["id"] for session in (await client.call("GET", "/v1/sessions?limit=100"))["items"]]


async def measure(bench: Bench, size: int) -> dict[str, float]:
    async with myelin(bench, settings='outbound_allow = ["127.0.0.0/8"]') as server:
        served = await served_routes(server.client)
        client = TimingClient(bench.http, server.client.origin, served)
        await client.sign_in(ADMIN_KEY)
        session = await native.populate(client, size)
        picture = await native.shown_picture(bench, client)
        link = await vendors.file_link(client)
        untimed = server.client
        untimed.headers = client.headers
        last_kept, *_ = await newest_sessions(untimed)
        client.times.clear()
        for _ in range(2 * bench.options.rounds):
            await native.visit_sessions(client, session)
            await native.visit_pending_messages(client)
            await native.visit_replacement(client, session)
            await native.visit_answers(client)
            await native.visit_resources(client)
            await native.visit_users(client)
            await native.visit_workspace(client)
            await native.visit_admin(client)
            await client.call("GET", picture)
            await client.call("GET", link)
            await vendors.visit_ai_sdk(client, session)
            await vendors.visit_openai(client, session)
            await vendors.visit_anthropic(client, session)
            await visit_jobs(client, session)
            await visit_command_line(client, session)
            # Or the sessions that the rounds leave would outnumber the usual ones.
            for left in takewhile(lambda found: found != last_kept, await newest_sessions(untimed)):
                await untimed.call("DELETE", f"/v1/sessions/{left}")
    missing = served - client.times.keys() - UNTIMED
    require(not missing, f"these routes are not timed: {sorted(missing)}")
    return {name: median(times) for name, times in client.times.items()}


async def every_route(bench: Bench) -> None:
    size = bench.options.usual
    usual, large = await measure(bench, size), await measure(bench, 10 * size)

    def rows(worse: Callable[[str], float]) -> list[list[Cell]]:
        names = sorted(usual, key=worse, reverse=True)
        return [[f"`{name}`", usual[name], large[name], large[name] / usual[name]] for name in names]

    header = ["Median, ms", "Usual", "Ten times", "Ratio"]
    table("The routes that grow most", header, rows(lambda name: large[name] / usual[name])[:WORST_ROWS])
    table(
        "Every route, the slowest first",
        header,
        rows(lambda name: large[name]),
        f"Usual is {5 * size} sessions, {size} turns in the one that is used, and {size} each of files, skills, "
        "MCP servers, agents, schedules and keys. Streams are read to the end of a 200-chunk turn, or after an answer "
        "of one chunk. Jobs are called without `limit`.",
    )


async def routes(bench: Bench) -> None:
    """Every route, the command line and the clients, at a usual size and at ten times that; reading a long history."""
    for step in every_route, interfaces, own_clients, reading:
        progress(step.__name__)
        await step(bench)

from contextlib import closing

import pytest

from harness.config import ROOMY, VISION
from harness.localstack import LocalStackEnvironment
from harness.traces import Collector
from largest.gauge import Gauge, Reading

WINDOW = 1_000_000
"""The largest that providers offer, in place of the suite's far roomier one."""
READINGS = pytest.StashKey[list[Reading]]()


@pytest.fixture(scope="session")
def collector():
    with Collector() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def stack(tmp_path_factory, config, collector):
    folder = tmp_path_factory.mktemp("largest")
    models = {entry["id"]: entry for entry in config.document["models"]}
    with closing(LocalStackEnvironment(folder, [f"--trace={folder / 'trace'}"])) as deployment:
        deployment.start(
            config.but(
                default_model=ROOMY,
                models=[models[ROOMY] | {"context_window": WINDOW}, models[VISION[0]]],
                # So that a stream which its reader has left is not charged to later requests.
                limits={"idle_stream_seconds": 10},
                sandbox={"allow_hosts": ["*.test"]},
                traces=collector.settings | {"include_text": True},
            )
        )
        yield deployment


@pytest.fixture
def gauge(request, stack):
    """Each test begins on new processes, and its requests then share them, as on a warm function."""
    stack.kill_worker()
    stack.control("POST", "/recycle")
    with (stack.folder / "trace").open("rb") as trace:
        made = Gauge(stack, trace, request.node.name)
        yield made
    request.config.stash.setdefault(READINGS, []).extend(made.readings)


@pytest.fixture
def api(stack, gauge, new_project):
    return new_project(stack)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    gauge = pyfuncitem.funcargs.get("gauge")
    try:
        return (yield)
    finally:
        if gauge and gauge.breaches:
            pytest.fail("\n".join(gauge.breaches), pytrace=False)


def pytest_terminal_summary(terminalreporter, config):
    readings = config.stash.get(READINGS, [])
    for function in sorted({reading.function for reading in readings}):
        own = [reading for reading in readings if reading.function == function]
        largest, slowest = max(own, key=lambda each: each.mib), max(own, key=lambda each: each.seconds)
        terminalreporter.write_line(f"{function:<10}{largest.mib:>6} MiB  {largest.during}")
        terminalreporter.write_line(f"{'':<10}{slowest.seconds:>6.1f} s    {slowest.during}")

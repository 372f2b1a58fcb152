"""Options and fixtures of the black-box suite.

Most tests share one deployment and are kept apart by a fresh project each:

    api           a client of a fresh project
    new_project   makes more projects: `new_project(max_running_turns=3)`
    model         the test's script for the model server
    admin, env    the shared deployment's admin client, and the deployment itself

A test that kills processes or needs other settings takes a deployment of its own:

    config        the suite's configuration; change it with `config.but(limits={...})`
    deploy        `own = deploy(config.but(...))`, then `api = new_project(own)`
    serve         the same for tests about `myelin serve` itself, which other environments skip:
                  `serve(config or None, flags=[...], variables={...})`
    timed         one that sweeps often, and whose time of day the test moves with `clock`

A test of the sandbox's network runs on the stand-in internet of `harness.internet`:

    hosts           the test's own hosts: `hosts.add("docs", page("Hello"))`
    online          a client of a fresh project whose sessions may name them
    deploy_online   a deployment that reaches them: a shared one, or with a `Config` one of the test's own
    deploy_lasting  the same where sandboxes outlast workers, which on LocalStack takes the stand-in MicroVMs

`@pytest.mark.serve_only` and `@pytest.mark.lambda_only` skip a test in the other environments.
A failed test's report ends with what its deployments logged.

With `-n auto` each worker has a model server and deployments of its own, and runs one test at a time. So a test
may rely on no other, and what must hold of a whole run is checked where each deployment closes.
"""

import importlib
import os
import socket
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("harness")

from harness.client import Admin, Project  # noqa: E402
from harness.clock import Clock  # noqa: E402
from harness.config import PROVIDER_KEY, Config, suite_config  # noqa: E402
from harness.environment import AttachedEnvironment, Environment  # noqa: E402
from harness.internet.hosts import Hosts  # noqa: E402
from harness.internet.wiring import ONLINE, Internet  # noqa: E402
from harness.model import ModelServer, Script  # noqa: E402
from harness.serve import ServeEnvironment  # noqa: E402

_DEPLOYMENTS = pytest.StashKey[list[Environment]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("myelin")
    group.addoption("--env", choices=("serve", "localstack"), default="serve", help="what to start")
    group.addoption("--base-url", help="test this running deployment, replacing its models")
    group.addoption("--admin-key", help="the admin key of the deployment at --base-url")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "serve_only: holds only for `myelin serve`")
    config.addinivalue_line("markers", "lambda_only: holds only for the Lambda functions")
    if config.getoption("--base-url") and not config.getoption("--admin-key"):
        raise pytest.UsageError("--base-url needs --admin-key")
    if config.getoption("--base-url") and config.getoption("numprocesses", None):
        raise pytest.UsageError("--base-url cannot run in parallel: each worker would replace the others' models")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int:
    """More workers than cores, because tests mostly wait. Fewer on LocalStack, which each must start twice."""
    cores = os.process_cpu_count() or 1
    return {"serve": min(2 * cores, 8), "localstack": min(cores + 1, 6), "attached": 0}[_kind(config)]


def _kind(config: pytest.Config) -> str:
    return "attached" if config.getoption("--base-url") else str(config.getoption("--env"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    on_serve = _kind(item.config) == "serve"
    about_serve = "serve" in getattr(item, "fixturenames", ())
    if not on_serve and (about_serve or item.get_closest_marker("serve_only")):
        pytest.skip("about `myelin serve`")
    if on_serve and item.get_closest_marker("lambda_only"):
        pytest.skip("about the Lambda functions")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when == "call":
        for deployment in item.stash.get(_DEPLOYMENTS, []):
            if not isinstance(deployment, AttachedEnvironment):
                report.sections.append((f"log of {deployment.url}", deployment.logs()[-3000:]))
    return report


def _report_logs(request: pytest.FixtureRequest, deployment: Environment) -> None:
    known = request.node.stash.setdefault(_DEPLOYMENTS, [])
    if deployment not in known:
        known.append(deployment)


def _localstack(folder: Path, *flags: str) -> Environment:
    # Imported late, so that `--env serve` needs none of its dependencies.
    made: Environment = importlib.import_module("harness.localstack").LocalStackEnvironment(folder, flags)
    return made


@pytest.fixture(scope="session")
def env_kind(pytestconfig: pytest.Config) -> str:
    """One of "serve", "localstack" and "attached"."""
    return _kind(pytestconfig)


@pytest.fixture(scope="session")
def model_server() -> Iterator[ModelServer]:
    with closing(ModelServer()) as server:
        yield server


@pytest.fixture(scope="session")
def config(model_server: ModelServer) -> Config:
    return suite_config(model_server.url)


@pytest.fixture(scope="session")
def env(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory, config: Config) -> Iterator[Environment]:
    deployment: Environment
    match _kind(pytestconfig):
        case "attached":
            options = pytestconfig.option
            deployment = AttachedEnvironment(options.base_url, options.admin_key)
        case "localstack":
            deployment = _localstack(tmp_path_factory.mktemp("shared"))
        case _:
            deployment = ServeEnvironment(tmp_path_factory.mktemp("shared"))
    with closing(deployment):
        deployment.start(config)
        yield deployment
    if not isinstance(deployment, AttachedEnvironment):
        keys = (deployment.admin_key, PROVIDER_KEY)
        leaks = [line for line in deployment.logs().splitlines() if any(key in line for key in keys)]
        assert not leaks, "the shared deployment logged a key, in this test or an earlier one"


@pytest.fixture(scope="session")
def admin(env: Environment) -> Iterator[Admin]:
    with closing(env.admin()) as client:
        yield client


@pytest.fixture
def model(model_server: ModelServer) -> Iterator[Script]:
    script = model_server.script = Script()
    yield script
    script.over.set()
    assert not script.violations, f"a provider would refuse: {script.violations}"


@pytest.fixture
def closed_port() -> Iterator[int]:
    """A loopback port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def cleanup(model: Script) -> Iterator[ExitStack]:
    """Unwinds projects and deployments, newest first, while the test's script still answers."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_project(request: pytest.FixtureRequest, cleanup: ExitStack) -> Callable[..., Project]:
    def make(deployment: Environment | None = None, /, **settings: Any) -> Project:
        deployment = deployment or request.getfixturevalue("env")
        _report_logs(request, deployment)
        admin = cleanup.enter_context(closing(deployment.admin()))
        project = cleanup.enter_context(closing(admin.create_project(**settings)))
        cleanup.callback(project.cancel_all)
        return project

    return make


@pytest.fixture
def api(env: Environment, new_project: Callable[..., Project]) -> Project:
    return new_project(env)


@pytest.fixture
def serve(tmp_path_factory: pytest.TempPathFactory, cleanup: ExitStack) -> Callable[..., ServeEnvironment]:
    def start(config: Config | None = None, **options: Any) -> ServeEnvironment:
        server = ServeEnvironment(tmp_path_factory.mktemp("serve"), **options)
        cleanup.enter_context(closing(server)).start(config)
        return server

    return start


@pytest.fixture(scope="session")
def spare_localstack(tmp_path_factory: pytest.TempPathFactory, config: Config) -> Iterator[Environment]:
    """LocalStack is slow to start, so tests that want their own take turns with this one."""
    with closing(_localstack(tmp_path_factory.mktemp("spare"))) as deployment:
        deployment.start(config)
        yield deployment


@pytest.fixture
def deploy(request: pytest.FixtureRequest, env_kind: str, cleanup: ExitStack) -> Callable[[Config], Environment]:
    if env_kind == "attached":
        pytest.skip("needs a deployment of its own")

    def start(config: Config) -> Environment:
        deployment: Environment
        if env_kind == "serve":
            deployment = request.getfixturevalue("serve")(config)
        else:
            deployment = request.getfixturevalue("spare_localstack")
            deployment.configure(config)
        return deployment

    return start


@pytest.fixture
def clock(env_kind: str, tmp_path_factory: pytest.TempPathFactory) -> Clock:
    if env_kind == "attached" or sys.platform != "linux":
        pytest.skip("needs a deployment that the suite starts, on Linux")
    return Clock(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def timed(
    request: pytest.FixtureRequest, env_kind: str, config: Config, clock: Clock, cleanup: ExitStack
) -> Environment:
    quick = config.but(limits={"lease_seconds": 2, "sweep_seconds": 1})
    if env_kind == "serve":
        return request.getfixturevalue("serve")(quick, variables=clock.variables)
    cloud = request.getfixturevalue("deploy")(quick)
    cleanup.enter_context(clock.around(cloud))
    return cloud


@pytest.fixture(scope="session")
def internet(env_kind: str, tmp_path_factory: pytest.TempPathFactory) -> Internet:
    if env_kind == "attached" or sys.platform != "linux":
        pytest.skip("needs a deployment that the suite starts, on Linux")
    return Internet(tmp_path_factory.mktemp("internet"))


@pytest.fixture
def hosts(internet: Internet) -> Iterator[Hosts]:
    with closing(Hosts(internet.authority, internet.resolver)) as made:
        yield made


@pytest.fixture(scope="session")
def online_server(
    internet: Internet, tmp_path_factory: pytest.TempPathFactory, config: Config
) -> Iterator[Environment]:
    with closing(ServeEnvironment(tmp_path_factory.mktemp("online"), variables=internet.variables)) as server:
        server.start(config)
        yield server


@pytest.fixture
def deploy_online(
    request: pytest.FixtureRequest, env_kind: str, internet: Internet, hosts: Hosts, cleanup: ExitStack
) -> Callable[..., Environment]:
    def start(config: Config | None = None) -> Environment:
        fixture = request.getfixturevalue
        if env_kind == "serve":
            return fixture("serve")(config, variables=internet.variables) if config else fixture("online_server")
        cloud = fixture("deploy")(config) if config else fixture("env")
        cleanup.enter_context(internet.around(cloud))
        return cloud

    return start


@pytest.fixture
def online(deploy_online: Callable[..., Environment], new_project: Callable[..., Project]) -> Project:
    return new_project(deploy_online(), **ONLINE)


@pytest.fixture(scope="session")
def microvm_localstack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Environment]:
    with closing(_localstack(tmp_path_factory.mktemp("microvm"), "--sandbox=microvm")) as deployment:
        deployment.start(None)
        yield deployment


@pytest.fixture
def deploy_lasting(
    request: pytest.FixtureRequest,
    env_kind: str,
    internet: Internet,
    deploy_online: Callable[..., Environment],
    cleanup: ExitStack,
) -> Callable[[Config], Environment]:
    def start(config: Config) -> Environment:
        if env_kind == "serve":
            return deploy_online(config)
        cloud = request.getfixturevalue("microvm_localstack")
        cloud.configure(config)
        cleanup.enter_context(internet.around(cloud))
        return cloud

    return start

"""Puts the services, the functions and their triggers together as the template says."""

import asyncio
import os
import ssl
from contextlib import AsyncExitStack
from pathlib import Path

from standin import Json, of_type
from standin.gateway import FunctionUrl, RestApi
from standin.journal import Journal
from standin.listen import listen
from standin.microvms import Image, MicroVms
from standin.policy import Role
from standin.proxy import Proxy
from standin.runtime import Function, Runtime
from standin.services import DUMMY_AWS, DynamoDb, LocalStack
from standin.template import Template
from standin.triggers import QueueMapping, run_schedule


class Stack:
    url: str
    """Without the stage, as on a custom domain."""
    stage: str
    jobs_url: str | None = None

    def __init__(self, folder: Path, binaries: Path, sandbox: str, journal: Journal, cgroup: Path | None) -> None:
        self._folder = folder
        self._binaries = binaries
        self._sandbox = sandbox
        self._dynamodb = DynamoDb()
        self.journal = journal
        self.localstack = LocalStack(folder)
        self.runtime = Runtime(folder, journal, cgroup)
        self.proxy = Proxy(self.localstack, self._dynamodb, journal)

    async def start(self, cleanup: AsyncExitStack, template: Template, port: int, tls: ssl.SSLContext | None) -> None:
        self._template = template
        await self._dynamodb.start(cleanup, self._binaries / "myelin", self._folder)
        await self.localstack.start(cleanup)
        await asyncio.to_thread(self.localstack.create, template)
        self._secrets = self.localstack.client("secretsmanager")
        resources = template.resources()
        await self.proxy.start(cleanup, tls)
        await self.runtime.start(cleanup)
        self._add_functions(resources)
        worker = self.runtime.named("worker").variables
        self.proxy.key_arn = worker["MYELIN_KMS_KEY"]
        self.proxy.microvms = MicroVms(cleanup, self._image(resources, worker.get("MYELIN_MICROVM_IMAGE", "")), tls)
        cleanup.callback(asyncio.create_task(self.proxy.microvms.keep_time()).cancel)
        api = RestApi(resources, self.runtime)
        self.url, self.stage = await listen(cleanup, api.handle, port), api.stage
        for properties in of_type(resources, "AWS::Lambda::Url").values():
            self.jobs_url = await listen(cleanup, FunctionUrl(properties, self.runtime).handle)
        self._add_triggers(cleanup, resources)

    def secret(self, logical_id: str) -> str:
        arn = self._template.attributes[logical_id]["Ref"]
        return str(self._secrets.get_secret_value(SecretId=arn)["SecretString"])

    def put_secret(self, logical_id: str, value: str) -> None:
        self._secrets.put_secret_value(SecretId=self._template.attributes[logical_id]["Ref"], SecretString=value)

    def _image(self, resources: dict[str, Json], arn: str) -> Image:
        guest = self._binaries / "myelin-guest"
        for image in of_type(resources, "AWS::Lambda::MicrovmImage").values():
            return Image(arn, guest, image["Hooks"]["Port"], int(image["Resources"][0]["MinimumMemoryInMiB"]))
        return Image(arn, guest, port=0, memory_mib=0)

    def _add_functions(self, resources: dict[str, Json]) -> None:
        # Only these differ from the template's values, because they name things that exist only on AWS.
        local = {"MYELIN_SANDBOX": self._sandbox, "MYELIN_OBJECT_ORIGIN": self.proxy.url}
        platform = DUMMY_AWS | {"PATH": os.environ["PATH"], "MYELIN_GUEST": str(self._binaries / "myelin-guest")}
        if "SSL_CERT_FILE" in os.environ:
            platform["SSL_CERT_FILE"] = os.environ["SSL_CERT_FILE"]
        for logical_id, properties in of_type(resources, "AWS::Lambda::Function").items():
            replaced = {name: local[name] for name in local.keys() & properties["Environment"]["Variables"].keys()}
            function = Function(self.runtime, properties, self._binaries, platform | replaced)
            role = Role(resources[properties["Role"].removesuffix(".Arn")]["Properties"])
            function.variables |= self.proxy.credentials(function.name, role)
            self.runtime.functions[logical_id] = function

    def _add_triggers(self, cleanup: AsyncExitStack, resources: dict[str, Json]) -> None:
        urls = {known["Arn"]: known["Ref"] for known in self._template.attributes.values() if "Arn" in known}
        for mapping in of_type(resources, "AWS::Lambda::EventSourceMapping").values():
            function = self.runtime.functions[mapping["FunctionName"]]
            poller = QueueMapping(mapping, urls[mapping["EventSourceArn"]], function, self.proxy)
            cleanup.callback(asyncio.create_task(poller.run()).cancel)
        for name, rule in of_type(resources, "AWS::Events::Rule").items():
            for target in rule["Targets"]:
                function = self.runtime.functions[target["Arn"].rpartition(":")[2]]
                cleanup.callback(asyncio.create_task(run_schedule(name, rule, function)).cancel)

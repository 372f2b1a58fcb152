"""What a deployed stack needs before its first turn: providers' keys, a configuration, a project and its key."""

import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry

from deploy import Problem, configuration
from deploy.account import Account
from deploy.options import Options

FIRST_PROJECT = "default"


class Admin:
    """The stack's admin API."""

    def __init__(self, url: str, key: str) -> None:
        self._url = f"{url}/v1/admin"
        self._http = requests.Session()
        self._http.headers["Authorization"] = f"Bearer {key.strip()}"
        # A new stage and new permissions take some seconds to spread. A POST is never repeated.
        retry = Retry(6, backoff_factor=1, status_forcelist=(403, 429, 500, 502, 503), raise_on_status=False)
        self._http.mount(url, HTTPAdapter(max_retries=retry))

    def call(self, method: str, path: str, body: dict[str, str | int] | None = None) -> Any:
        response = self._http.request(method, self._url + path, json=body, timeout=30)
        if not response.ok:
            raise Problem(
                f"The stack is deployed, but refused {method} /v1/admin{path}: {response.text}",
                "Correct that and deploy again. What is done already is kept.",
            )
        return response.json()


def configure(options: Options, account: Account, admin: Admin, secret_arn: str) -> list[str]:
    """Returns lines for the summary. Only a file replaces the configuration that a stack has."""
    if options.keep_config:
        return ["Models:    unchanged"]
    pushed = admin.call("GET", "/config")["toml"]
    text = options.config.read_text() if options.config else pushed or configuration.of_keys()
    # First, so that no model is offered before its key is there.
    remarks = _store_keys(options, account, secret_arn, configuration.key_names(text))
    if text != pushed:
        admin.call("PUT", "/config", {"toml": text})
    offered = ", ".join(model["id"] for model in configuration.models(text))
    if not text:
        remarks.append("For a real model, export its provider's key and deploy again. See docs/deploying.md.")
    return [f"Models:    {offered}", *remarks]


def _store_keys(options: Options, account: Account, arn: str, names: list[str]) -> list[str]:
    stored = account.provider_keys(arn)
    added = {}
    remarks = []
    for name in names:
        value = configuration.from_environment(name)
        if not value and name not in stored:
            remarks.append(f"{name} is missing. Export it and deploy again.")
        elif not value or value == stored.get(name):
            continue
        # A developer's own key, left in a shell, must not displace a deployment's.
        elif name in stored and not options.replace_keys:
            remarks.append(f"{name} differs from the stack's, which was kept. --replace-keys replaces it.")
        else:
            added[name] = value
            remarks.append(f"{name} is now in the provider secret.")
    if added:
        account.put_provider_keys(arn, stored | added)
    return remarks


def first_key(admin: Admin, api_url: str, path: Path, limits: dict[str, int]) -> None:
    """Makes a project and saves its key, unless the stack has got that far before."""
    projects = admin.call("GET", "/projects")["items"]
    if not projects:
        projects = [admin.call("POST", "/projects", {"name": FIRST_PROJECT, **limits})]
    keys = f"/projects/{projects[0]['id']}/keys"
    if [project["name"] for project in projects] != [FIRST_PROJECT] or admin.call("GET", keys)["items"]:
        return
    path.parent.mkdir(mode=0o700, exist_ok=True)
    # The file is private from the start, and exists before the key, which is shown only once.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete_on_close=False) as file:
        key = admin.call("POST", keys, {"name": "first"})["key"]
        file.write(f"export MYELIN_API={shlex.quote(api_url)}\nexport MYELIN_KEY={shlex.quote(key)}\n")
        file.close()
        os.replace(file.name, path)

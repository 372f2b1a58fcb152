"""The Jobs API, from the schemas in its own catalogue."""

from harness import jobs
from harness.client import Project, ok
from harness.config import Json
from openapi.protocols.schemas import MESSAGE, Operation, closed, either, fields, json_reply, one_of

_FAULT = fields({"type": MESSAGE, "loc": {"type": "array"}, "msg": MESSAGE})
REFUSAL = json_reply(closed(detail=either(MESSAGE, {"type": "array", "items": _FAULT, "minItems": 1})))


def _arguments(api: Project, schema: Json) -> Json:
    """Each job has a session of its own, since one of them deletes it."""
    session = jobs.start(api)
    real = {"session_id": session, "up_to_message_id": jobs.read(api, session)["messages"][0]["uuid"]}
    properties = schema["properties"]
    known = {name: either(one_of(real[name]), properties[name]) for name in real.keys() & properties}
    return schema | {"properties": properties | known}


def operations(api: Project) -> dict[str, Operation]:
    found = {"GET /jobs": Operation(), "GET /health": Operation()}
    for job in ok(api.get("/jobs"))["answer"]["items"]:
        for path in f"/jobs/{job['name']}", f"/jobs/{job['name']}/events":
            found[f"POST {path}"] = Operation(body=fields({"arguments": _arguments(api, job["input_schema"])}))
    return found

"""Uploading, listing, downloading and deleting files, and handing them to the agent."""

import hashlib
import random
import re
from email.message import EmailMessage

import pytest

from harness.agent import SKILL, Agent, warnings
from harness.client import ok, refused
from harness.mcp_mock import register
from harness.receiver import Receiver, Reply
from harness.replies import Gate, bash

MIB = 1 << 20
NAMES = ["銷售 報表.csv", "مبيعات.csv", "Отчёт (1).txt", "बिक्री.txt", "🙂.txt", "it's $HOME; 50%.txt", "-rf", ".env"]


def begin_upload(api, filename, size):
    return ok(api.post("/v1/files/uploads", json={"filename": filename, "size_bytes": size}), 201)


def complete(api, upload):
    return api.post(f"/v1/files/{upload['id']}/complete")


def upload_presigned(api, filename, content):
    upload = begin_upload(api, filename, len(content))
    assert api.using(None).put(upload["upload_url"], content=content).is_success
    return ok(complete(api, upload), 201)


def test_a_file_is_uploaded_read_and_deleted(api):
    content = bytes(range(256)) + b"\r\n--boundary\r\n"
    file = api.upload("data.bin", content, "application/x-sample")
    assert re.fullmatch(r"file_[0-9a-f]{32}", file["id"])
    assert file | {"id": 0, "created_at": 0} == {
        "id": 0,
        "filename": "data.bin",
        "mime_type": "application/x-sample",
        "size_bytes": len(content),
        "session_id": None,
        "path": None,
        "user": None,
        "created_at": 0,
    }
    path = f"/v1/files/{file['id']}"
    assert (ok(api.get(path)), api.items("/v1/files"), api.download(file["id"])) == (file, [file], content)

    ok(api.delete(path), 204)
    for response in (api.get(path), api.get(f"{path}/content"), api.delete(path)):
        refused(response, 404, "file_not_found")
    assert api.items("/v1/files") == []


def test_files_are_listed_newest_first_in_pages(api):
    ids = [api.upload(f"{number}.txt", b"")["id"] for number in range(5)]
    pages = [[file["id"] for file in page] for page in api.pages("/v1/files", limit=2)]
    assert pages == [ids[:2:-1], ids[2:0:-1], ids[:1]]


def test_a_generic_type_is_replaced_by_the_extensions(api):
    assert api.upload("sales.csv", b"a,b", "application/octet-stream")["mime_type"] == "text/csv"


def test_a_download_is_an_attachment_under_its_own_name(api):
    file = api.upload("報表 1.html", b"<script>alert(1)</script>", "text/html")
    response = api.get(f"/v1/files/{file['id']}/content", follow_redirects=True)
    parsed = EmailMessage()
    parsed["Content-Disposition"] = re.sub(r'; filename="[^"]*"', "", response.headers["content-disposition"])
    assert (parsed.get_content_disposition(), parsed.get_filename()) == ("attachment", "報表 1.html")


def test_multipart_takes_4_mib_and_no_more(api):
    content = random.randbytes(4 * MIB)
    assert api.download(api.upload("full", content)["id"]) == content
    error = refused(api.post("/v1/files", files={"file": ("over", content + b"x")}), 413, "payload_too_large")
    assert error["details"] == {"max_bytes": 4 * MIB}


def test_an_upload_needs_the_field_file(api):
    for response in (api.post("/v1/files", files={"upload": ("a", b"a")}), api.post("/v1/files", json={"file": "a"})):
        assert "file" in str(refused(response, 422, "validation_error"))


def test_a_presigned_upload_is_a_file_once_completed(api, model):
    content = random.randbytes(5 * MIB)
    upload = begin_upload(api, "大.bin", len(content))
    refused(complete(api, upload), 409, "upload_incomplete")
    assert api.using(None).put(upload["upload_url"], content=content).is_success
    refused(api.get(f"/v1/files/{upload['id']}"), 404, "file_not_found")

    file = ok(complete(api, upload), 201)
    assert (file["id"], file["filename"], file["size_bytes"]) == (upload["id"], "大.bin", len(content))
    assert ok(complete(api, upload), 201) == file
    assert api.download(file["id"]) == content
    assert hashlib.md5(content).hexdigest() in Agent(api, model).shell("md5sum inputs/大.bin", files=[file["id"]])


def test_a_presigned_upload_must_have_its_declared_size(api):
    for content in (b"abc", b"abcde"):
        upload = begin_upload(api, "four", 4)
        api.using(None).put(upload["upload_url"], content=content)
        refused(complete(api, upload), 409, "upload_incomplete")
    too_large = api.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 100 * MIB + 1})
    assert refused(too_large, 413, "payload_too_large")["details"] == {"max_bytes": 100 * MIB}


def test_an_upload_url_cannot_change_a_completed_file_or_be_moved_to_another(api):
    anybody = api.using(None)
    upload, other = begin_upload(api, "a", 4), begin_upload(api, "b", 4)
    assert anybody.put(upload["upload_url"], content=b"good").is_success
    ok(complete(api, upload), 201)
    anybody.put(upload["upload_url"], content=b"evil")
    complete(api, upload)
    assert api.download(upload["id"]) == b"good"

    moved = upload["upload_url"].replace(upload["id"].removeprefix("file_"), other["id"].removeprefix("file_"))
    anybody.put(moved, content=b"evil")
    refused(complete(api, other), 409, "upload_incomplete")


def test_a_large_file_goes_in_and_out_without_being_held_in_memory(serve, config, new_project, model):
    server = serve(config)
    api = new_project(server)
    agent = Agent(api, model)
    agent.shell("true")

    def peak_kib():
        with open(f"/proc/{server.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    before, content = peak_kib(), bytes(100 * MIB)
    file = upload_presigned(api, "large", content)
    (event,) = agent.turn(bash("mv inputs/large outputs/"), files=[file["id"]]).of("agent.file")
    assert hashlib.md5(api.download(event["file"]["id"])).digest() == hashlib.md5(content).digest()
    assert peak_kib() - before < 50 * 1024


def test_names_in_any_script_survive_the_round_trip(api, model):
    files = [api.upload(name, name.encode()) for name in NAMES]
    assert [file["filename"] for file in files] == NAMES
    turn = Agent(api, model).turn(bash("cp -r inputs/. outputs/"), files=[file["id"] for file in files])
    back = {event["file"]["filename"]: api.download(event["file"]["id"]) for event in turn.of("agent.file")}
    assert back == {name: name.encode() for name in NAMES}


def test_inputs_of_one_name_all_arrive(api, model):
    agent = Agent(api, model)
    ids = [api.upload(name, b"%d" % number)["id"] for number, name in enumerate(["a.csv", "a.csv", "a (2).csv"])]
    arrived = agent.shell("grep -r . inputs", files=ids).splitlines()
    assert sorted(line[-1] for line in arrived) == ["0", "1", "2"]
    for line in arrived:
        assert f"/workspace/{line[:-2]}" in model.requests[0].texts("user")[-1]


def test_a_name_longer_than_a_file_system_allows_arrives_with_its_extension(api, model):
    ids = [api.upload("長" * 120 + ".csv", content)["id"] for content in (b"1", b"2")]
    assert sorted(Agent(api, model).shell("cat inputs/長*.csv", files=ids)) == ["1", "2"]


def test_a_name_cannot_leave_the_inputs_folder(api, model):
    names = ["../../tmp/escaped", "/workspace/outputs/absolute", r"C:\Users\me\windows.txt", "..", "line\nbreak"]
    ids = [upload_presigned(api, name, b"x")["id"] for name in names]
    folders = Agent(api, model).shell(r"find /workspace /tmp -type f -size 1c -printf '%h\n'", files=ids)
    assert folders.splitlines() == ["/workspace/inputs"] * len(names)


@pytest.mark.parametrize("field", ["files", "skills"])
def test_a_message_names_every_attachment_that_is_missing(api, field):
    kind = field.removesuffix("s")
    missing = [f"{kind}_{digit * 12}4{digit * 3}8{digit * 15}" for digit in "12"]
    error = refused(api.try_send(api.create_session(), **{field: missing}), 404, f"{kind}_not_found")
    assert error["details"] == {"missing_ids": missing}


def test_another_projects_file_does_not_exist(api, new_project):
    file, upload, other = api.upload("a", b"a"), begin_upload(api, "b", 1), new_project()
    path = f"/v1/files/{file['id']}"
    attached = other.try_send(other.create_session(), files=[file["id"]])
    for response in (other.get(path), other.get(f"{path}/content"), other.delete(path), attached):
        refused(response, 404, "file_not_found")
    refused(complete(other, upload), 404, "file_not_found")
    assert other.items("/v1/files") == []


def test_attachments_deleted_before_the_turn_needs_them_cost_a_warning_each(api):
    file, skill = api.upload("gone.txt", b"x"), api.upload_skill(SKILL)
    gate = Gate()

    def hold_the_turn(_request):
        gate.reached.set()
        gate.released.wait()
        return Reply(503)

    # A turn connects to its MCP servers before it fills the sandbox.
    with Receiver(hold_the_turn) as slow:
        session = api.create_session(mcp_servers=[register(api, "slow", slow.url)])
        api.send_message(session, files=[file["id"]], skills=[skill["id"]])
        gate.wait_reached()
        ok(api.delete(f"/v1/files/{file['id']}"), 204)
        ok(api.delete(f"/v1/skills/{skill['id']}"), 204)
        gate.release()
        turn = api.finish(session)
    assert turn.answer == "Done."
    assert sorted(warnings(turn)) == ["input_missing", "mcp_unavailable", "skill_missing"]

"""Images and PDFs that the model is shown: attached to a message, read by a tool, or in the client's result."""

import io

import pytest
from PIL import Image

from harness.agent import LOOKUP, SALES, Agent, warnings
from harness.client import ok, refused
from harness.config import CHAT, NO_TOOLS, PROVIDERS, VISION
from harness.conversation import fork, told
from harness.media import BLUE, GREEN, RED, colours, documents, noise, pdf, picture, pictures, vast
from harness.replies import HttpError, Reply, bash, text, tool
from harness.shapes import unused_id

every_format = pytest.mark.parametrize("model_id", VISION)


def upload(api, name, content):
    """Returns the id of a file of any size."""
    made = ok(api.post("/v1/files/uploads", json={"filename": name, "size_bytes": len(content)}), 201)
    assert api.using(None).put(made["upload_url"], content=content).is_success
    return ok(api.post(f"/v1/files/{made['id']}/complete"), 201)["id"]


def send(api, model_id, **files):
    """A turn of a new session with these attachments, whose names have `_` for a dot."""
    ids = [upload(api, name.replace("_", "."), content) for name, content in files.items()]
    turn = api.run_turn(api.create_session(model_id), files=ids)
    assert turn.answer == "Done."
    return turn


def only_session(api):
    (session,) = api.items("/v1/sessions")
    return session["id"]


def test_the_list_of_models_says_what_each_takes(api):
    takes = {entry["id"]: (entry["vision"], entry["pdf"], entry["tools"]) for entry in api.items("/v1/models")}
    assert takes[VISION[0]] == (True, True, True)
    assert takes[CHAT] == (False, False, True)
    assert takes[NO_TOOLS][2] is False


@every_format
def test_images_and_pdfs_are_in_the_first_request_and_stay(api, model, model_id):
    report, session = pdf(), api.create_session(model_id)
    files = {"red.png": picture(RED), "report.pdf": report, "sales.csv": SALES, "blue.png": picture(BLUE)}
    turn = api.run_turn(session, files=[api.upload(name, content)["id"] for name, content in files.items()])
    assert warnings(turn) == []
    api.assert_usable(session)
    for request in model.requests:
        assert (colours(request), documents(request)) == ([RED, BLUE], [report])
        assert all(name in told(request) for name in files)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
@pytest.mark.parametrize(("name", "label"), [("photo.jpg", "image/jpeg"), ("photo", "application/octet-stream")])
def test_an_image_is_typed_by_its_bytes(api, model, kind, name, label):
    api.run_turn(api.create_session(VISION[1]), files=[api.upload(name, picture(GREEN, kind=kind), label)["id"]])
    assert colours(model.requests[0]) == [GREEN]
    assert pictures(model.requests[0])[0].size == (64, 48)


def test_text_under_the_name_of_an_image_or_a_pdf_is_not_sent_as_one(api, model):
    send(api, VISION[0], chart_png=b"<html>404</html>", report_pdf=b"<html>404</html>")
    assert (pictures(model.requests[0]), documents(model.requests[0])) == ([], [])


@pytest.mark.parametrize(("size", "scaled"), [((1280, 9000), (284, 2000)), ((4000, 1), (2000, 1))], ids=str)
def test_a_large_image_is_scaled_in_proportion(api, model, size, scaled):
    assert warnings(send(api, VISION[1], page_png=picture(RED, size))) == []
    (image,) = pictures(model.requests[0])
    assert image.size == pytest.approx(scaled, abs=1)


def test_a_heavy_image_is_made_lighter(api, model):
    assert warnings(send(api, VISION[1], noise_png=noise(1200))) == []
    assert len(pictures(model.requests[0])) == 1


def test_the_workspace_gets_the_original_of_a_scaled_image(api, model):
    original, agent = picture(RED, (300, 3000)), Agent(api, model, VISION[0])
    turn = agent.turn(bash("cp inputs/page.png outputs/"), files=[api.upload("page.png", original)["id"]])
    assert api.download(turn.of("agent.file")[0]["file"]["id"]) == original


UNSHOWABLE = {
    "cut_png": lambda: noise(100)[:5000],
    "garbled_jpg": lambda: b"\xff\xd8\xff\xe0" + bytes(200),
    "vast_png": lambda: vast(6000),
    "long_pdf": lambda: pdf(padding=8 << 20),
}


@pytest.mark.parametrize("name", UNSHOWABLE)
def test_a_file_that_cannot_be_shown_costs_a_warning_and_no_other(api, model, name):
    turn = send(api, VISION[0], **{name: UNSHOWABLE[name]()}, good_png=picture(GREEN))
    assert warnings(turn) == ["input_not_shown"]
    assert name.replace("_", ".") in turn.of("turn.warning")[0]["message"]
    assert (colours(model.requests[0]), documents(model.requests[0])) == ([GREEN], [])
    assert warnings(api.run_turn(only_session(api))) == []


def test_a_pdf_just_within_the_limit_is_shown(api, model):
    report = pdf(padding=(8 << 20) - 10_000)
    assert warnings(send(api, VISION[1], report_pdf=report)) == []
    assert documents(model.requests[0]) == [report]


@pytest.mark.parametrize(("name", "make"), [("chart_png", picture), ("report_pdf", pdf)])
def test_a_model_that_takes_neither_is_told_that_it_is_not_shown_them(api, model, name, make):
    content = make()
    for model_id in (CHAT, VISION[0]):
        send(api, model_id, **{name: content})
    assert (pictures(model.requests[0]), documents(model.requests[0])) == ([], [])
    assert name.replace("_", ".") in told(model.requests[0])
    assert told(model.requests[0]) != told(model.requests[1])


def test_a_fork_shows_the_files_only_to_a_model_that_takes_them(api, model):
    report = pdf()
    send(api, VISION[0], chart_png=picture(RED), report_pdf=report)
    session = only_session(api)
    for model_id in (*VISION, CHAT):
        api.assert_usable(fork(api, session, model_id=model_id))
        expected = ([], []) if model_id == CHAT else ([RED], [report])
        assert (colours(model.requests[-1]), documents(model.requests[-1])) == expected


def test_a_shown_image_outlasts_its_file(api, model):
    session, file = api.create_session(VISION[0]), api.upload("chart.png", picture(RED))["id"]
    api.run_turn(session, files=[file])
    ok(api.delete(f"/v1/files/{file}"), 204)
    api.assert_usable(session)
    assert colours(model.requests[-1]) == [RED]


def test_without_a_sandbox_only_what_the_model_takes_may_be_attached(deploy, config, new_project, model):
    sighted = next(entry for entry in config.document["models"] if entry["id"] == VISION[1])
    models = [*config.document["models"], sighted | {"id": "images-only", "pdf": False}]
    api, report = new_project(deploy(config.but(models=models, sandbox={"enabled": False}))), pdf()
    image, document, table = (
        api.upload(*file)["id"] for file in (("a.png", picture(RED)), ("b.pdf", report), ("c.csv", SALES))
    )
    for model_id in VISION:
        turn = api.run_turn(api.create_session(model_id), files=[image, document])
        assert (turn.answer, warnings(turn)) == ("Done.", [])
        assert (colours(model.requests[-1]), documents(model.requests[-1])) == ([RED], [report])
        assert "/workspace" not in model.requests[-1].dump

    for model_id, files in ((VISION[0], [image, table]), (CHAT, [image]), ("images-only", [document])):
        refused(api.try_send(api.create_session(model_id), files=files), 422, "sandbox_unavailable")


@every_format
def test_read_file_scales_an_image_and_shows_a_pdf(api, model, model_id):
    report = pdf()
    # The zero in front keeps them from being shown as attachments.
    files = [
        api.upload(name, b"\0" + content)["id"] for name, content in (("a", picture(BLUE, (1280, 9000))), ("b", report))
    ]
    results = Agent(api, model, model_id).results(
        bash("tail -c +2 inputs/a > page.jpg; tail -c +2 inputs/b > report.pdf"),
        tool("read_file", {"path": "page.jpg"}),
        tool("read_file", {"path": "report.pdf"}),
        files=files,
    )
    assert not any(result["is_error"] for result in results)
    assert (colours(model.requests[1]), documents(model.requests[1])) == ([BLUE], [report])


def test_read_file_sends_no_pdf_to_a_model_that_takes_none(api, model):
    Agent(api, model).result(tool("read_file", {"path": "inputs/a.pdf"}), files=[api.upload("a.pdf", pdf())["id"]])
    assert documents(model.requests[1]) == []


@every_format
def test_the_clients_result_may_hold_images_and_pdfs(api, model, model_id):
    agent, calls, report = Agent(api, model, model_id, tools=[LOOKUP]), [tool("lookup"), tool("lookup")], pdf()
    agent.turn(*calls)
    contents = (picture(RED), report, picture(GREEN, (3000, 300), "GIF"), picture(BLUE))
    files = [api.upload("file", content)["id"] for content in contents]
    agent.answer(calls[0], "Two charts and a report", files=files[:3])
    agent.answer(calls[1], "", files=files[3:])
    assert agent.finish().answer == "Done."
    api.assert_usable(agent.id)
    for request in model.requests[1:]:
        assert (colours(request), documents(request)) == ([RED, GREEN, BLUE], [report])
        assert "Two charts and a report" in request.tool_results[0].content


def test_a_result_with_files_that_it_may_not_have_is_refused_and_the_call_still_waits(api, new_project, model):
    agent, call = Agent(api, model, VISION[0], tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    images = [api.upload(f"{number}.png", picture(size=(8, 8 + number)))["id"] for number in range(21)]

    def answer(files, client=api):
        body = {"call_id": call.id, "content": "Here", "files": files}
        return client.post(f"/v1/sessions/{agent.id}/tool_results", json=body)

    refused(answer(images), 422, "validation_error")
    ok(answer([api.upload("sales.csv", SALES)["id"]]), 422)
    for absent in (unused_id("file"), new_project().upload("theirs.png", picture())["id"]):
        refused(answer([absent]), 404, "file_not_found")
    ok(answer(images[:1], api.with_scopes("sessions:read", "sessions:write")), 403)

    ok(answer(images[:20]), 201)
    assert agent.finish().answer == "Done."
    assert len(pictures(model.requests[1])) == 20


def test_a_token_cannot_answer_with_a_file_of_another_session(api, model):
    agent, call = Agent(api, model, VISION[0], tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    token = ok(api.post(f"/v1/sessions/{agent.id}/tokens", json={"access": "chat", "tools": ["lookup"]}), 201)
    page, path = api.using(token["token"]), f"/v1/sessions/{agent.id}/tool_results"
    private, own = api.upload("private.png", picture(RED))["id"], page.upload("own.png", picture(BLUE))["id"]
    refused(page.post(path, json={"call_id": call.id, "content": "", "files": [private]}), 404, "file_not_found")
    ok(page.post(path, json={"call_id": call.id, "content": "", "files": [own]}), 201)
    assert agent.finish().answer == "Done."
    assert colours(model.requests[1]) == [BLUE]


def test_the_clients_image_is_kept_from_a_model_without_vision(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    agent.answer(call, "A chart", files=[api.upload("chart.png", picture())["id"]])
    assert agent.finish().answer == "Done."
    assert pictures(model.requests[1]) == []


@pytest.mark.parametrize("complaint", ["prompt is too long", "The PDF specified is password protected."])
def test_a_pdf_that_the_provider_will_not_take_is_left_to_the_sandbox(api, model, complaint):
    model.fallback = lambda request: HttpError(400, complaint) if documents(request) else Reply(text("Done."))
    assert warnings(send(api, VISION[1], report_pdf=pdf())) == ["input_not_shown"]
    assert "/workspace/inputs/report.pdf" in told(model.requests[-1])
    assert (len(model.requests), model.compactions) == (2, [])


def test_a_full_request_drops_several_images_at_once_so_that_the_next_ones_only_add(api, model):
    session = api.create_session(PROVIDERS["groq"])
    for _ in range(8):
        assert warnings(api.run_turn(session, files=[api.upload("a.png", picture())["id"]])) == []
    assert [len(request.images) for request in model.requests] == [1, 2, 3, 4, 5, 3, 4, 5]


def test_more_images_at_once_than_a_request_holds_cost_a_warning(api, model):
    turn = send(api, PROVIDERS["groq"], **{f"{number}_png": picture() for number in range(7)})
    assert (warnings(turn), len(model.requests[0].images)) == (["input_not_shown"], 5)


@pytest.mark.parametrize("content", [b"user", b"the user's"], ids=["the same size", "another size"])
def test_the_first_request_has_the_real_name_where_the_agent_has_taken_the_files_own(api, model, content):
    agent = Agent(api, model)
    agent.shell("mkdir -p inputs; printf mine > inputs/data.csv")
    files = [api.upload("data.csv", content)["id"]]
    assert agent.shell("cat 'inputs/data (2).csv'", files=files) == content.decode()
    assert "/workspace/inputs/data (2).csv" in told(model.requests[-2])


@pytest.mark.parametrize(
    ("mode", "grey", "size", "kind"),
    [
        ("CMYK", (0, 0, 0, 127), (64, 48), "JPEG"),
        ("CMYK", (0, 0, 0, 127), (3508, 2480), "JPEG"),
        ("I;16", 32896, (64, 48), "PNG"),
    ],
    ids=["CMYK", "an A4 page in CMYK", "16 bits"],
)
def test_unusual_pixels_are_sent_as_usual_ones(api, model, mode, grey, size, kind):
    content = io.BytesIO()
    Image.new(mode, size, grey).save(content, kind)
    assert warnings(send(api, VISION[0], scan=content.getvalue())) == []
    (image,) = pictures(model.requests[0])
    assert image.mode in ("RGB", "RGBA")
    assert image.getpixel((9, 9))[:3] == pytest.approx((128, 128, 128), abs=3)


def test_a_client_can_download_what_a_tool_showed_the_model(api, model, new_project):
    agent = Agent(api, model, VISION[0])
    agent.start(tool("read_file", {"path": "inputs/red.png"}), files=[api.upload("red.png", picture(RED))["id"]])
    (media,) = agent.finish().results[0]["media"]
    folder = f"/v1/sessions/{agent.id}/media"
    content = api.get(f"{folder}/{media['name']}", follow_redirects=True).content
    assert (media["mime_type"], media["size_bytes"]) == ("image/png", len(content))
    assert content == model.requests[-1].images[-1].data
    for name in ("0" * 64, "entry-1-0", "..%2Fsnapshot"):
        assert api.get(f"{folder}/{name}").status_code == 404
    refused(api.get(f"/v1/sessions/{api.create_session()}/media/{media['name']}"), 404, "media_not_found")
    refused(new_project().get(f"{folder}/{media['name']}"), 404, "session_not_found")

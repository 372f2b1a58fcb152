"""Images and files on `/openai/v1`, in and out."""

import base64

import pytest

from harness.agent import SALES
from harness.config import CHAT, VISION
from harness.media import BLUE, GREEN, RED, colours, documents, noise, pdf, picture
from harness.openai_client import LOOKUP, connect, data_url, image, output, refusal, user
from harness.receiver import Receiver
from harness.replies import bash, tool


@pytest.fixture
def client(api):
    return connect(api)


@pytest.mark.parametrize("model_id", VISION)
def test_images_and_pdfs_are_shown_from_messages_and_outputs(api, client, model, model_id):
    uploaded, report = client.files.create(file=("green.png", picture(GREEN)), purpose="vision"), pdf()
    message = user(
        image(picture(RED)),
        {"type": "input_image", "file_id": uploaded.id},
        {"type": "input_file", "filename": "報告.pdf", "file_data": data_url("application/pdf", report)},
    )
    request = {"model": model_id, "tools": [LOOKUP]}
    model.reply(tool("lookup"))
    first = client.responses.create(input=[message], safety_identifier="ada", **request)
    shown = output(first.output[0], [{"type": "input_text", "text": "Her portrait"}, image(picture(BLUE))])
    client.responses.create(input=[shown], previous_response_id=first.id, **request)

    assert (colours(model.requests[1]), documents(model.requests[1])) == ([RED, GREEN, BLUE], [report])
    assert len(api.items("/v1/files", user="ada")) == 3
    (listed,) = client.responses.input_items.list(first.id)
    assert [part.type for part in listed.content] == ["input_image", "input_image", "input_file"]
    assert client.files.content(listed.content[2].file_id).content == report


def test_a_file_goes_through_the_sandbox_and_comes_back(api, client, model):
    uploaded = client.files.create(file=("売上.csv", SALES), purpose="user_data")
    assert (uploaded.filename, uploaded.bytes, api.download(uploaded.id)) == ("売上.csv", len(SALES), SALES)
    assert client.files.retrieve(uploaded.id) == uploaded

    bare = {"type": "input_file", "filename": "more.csv", "file_data": base64.b64encode(b"east,1\n").decode()}
    model.reply(bash("cat inputs/売上.csv inputs/more.csv > outputs/all.csv"))
    response = client.responses.create(
        model=CHAT, input=[user("Join", {"type": "input_file", "file_id": uploaded.id}, bare)]
    )
    (delivered,) = response.files
    assert delivered["filename"] == "all.csv"
    assert client.files.content(delivered["id"]).content == SALES + b"east,1\n"
    assert client.responses.retrieve(response.id).files == response.files

    assert client.files.delete(uploaded.id).deleted
    with refusal(404, "file_not_found"):
        client.files.retrieve(uploaded.id)


def test_a_body_may_be_larger_than_on_v1_up_to_a_limit(api, client, model):
    client.responses.create(model=VISION[0], input=[user(image(noise(800)))])
    assert len(model.requests[0].images) == 1
    with refusal(413, "payload_too_large"):
        client.responses.create(model=VISION[0], input=[user(image(noise(1030)))])


def test_a_part_that_cannot_be_read_is_refused_and_nothing_is_fetched_or_kept(api, client):
    with Receiver() as host:
        for field, part in [
            ("image_url", {"type": "input_image", "image_url": f"{host.url}cat.png"}),
            ("file_url", {"type": "input_file", "file_url": f"{host.url}report.pdf"}),
            ("image_url", {"type": "input_image", "image_url": "data:image/png;base64,!!"}),
            ("input_audio", {"type": "input_audio", "input_audio": {"data": "", "format": "wav"}}),
        ]:
            with refusal(400, naming=field):
                client.responses.create(model=CHAT, input=[user(image(picture()), part)])
        assert host.requests == []
    with refusal(400, "unknown_model"):
        client.responses.create(model="absent", input=[user(image(picture()))])
    assert api.items("/v1/files") == api.items("/v1/sessions") == []

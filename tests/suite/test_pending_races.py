"""Steers and queued messages, raced against the ends of turns, cancels, take-backs and SIGKILL.

MYELIN_MESSAGES sets the number of messages: 500, or 100 on LocalStack, whose table is much slower. MYELIN_SEED repeats
a run's choices, though not its timing. The test prints its seed, and what became of the messages.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import pytest

from harness.config import SCRIPTED
from harness.pending import all_turns, messages, pending, take_back
from harness.sse import TERMINAL
from harness.waiting import until

SEED = int(os.environ.get("MYELIN_SEED", random.randrange(1 << 32)))
SESSIONS = 5
MESSAGES = int(os.environ.get("MYELIN_MESSAGES", "0"))
KILLS = 3


@dataclass
class Message:
    content: str
    mode: str
    id: str | None = None
    """Unknown if it began a turn through `/stream`."""
    is_taken_back: bool = False
    is_in_doubt: bool = False
    """A kill cut off the reply to a take-back, which may or may not have been carried out."""


def answered(request):
    """The reply, unless a kill broke the request."""
    try:
        response = request()
    except httpx.TransportError:
        return None
    return None if response.is_server_error else response


class User:
    """Sends one message after another to a session, and now and then cancels or takes one back in the background."""

    def __init__(self, api, background, seed):
        self.api, self.background, self.random = api, background, random.Random(seed)
        self.session = api.create_session(SCRIPTED, thinking_enabled=False)
        self.path = f"/v1/sessions/{self.session}"
        self.sent = []

    def run(self, count):
        chores = []
        for number in range(count):
            content = f"/sleep {self.random.choice([0, 2, 10, 30])}\nMessage {number}."
            message = Message(content, self.random.choice(["steer", "queue"]))
            self.send(message, is_live=self.random.random() < 0.1)
            if self.random.random() < 0.1 and message.id:
                chores.append(self.background.submit(self.take_back, message))
            if self.random.random() < 0.06:
                chores.append(self.background.submit(answered, lambda: self.api.post(f"{self.path}/cancel")))
            # The pauses spread the messages over all the moments of a turn.
            time.sleep(self.random.choice([0, 0, 0.02, 0.05, 0.2]))
        for chore in chores:
            chore.result()

    def send(self, message, is_live):
        """Repeats the request, under one key, until it is accepted."""
        body = {"content": message.content, "if_running": message.mode}
        headers = {"Idempotency-Key": f"{self.session}-{len(self.sent)}"}
        path = f"{self.path}/messages/stream" if is_live else f"{self.path}/messages"

        def post():
            with self.api.stream("POST", path, json=body, headers=headers) as response:
                if response.status_code != 200:
                    response.read()
                return response

        def accepted():
            response = answered(post)
            is_full = response and response.status_code == 429 and "too_many_pending_messages" in response.text
            return None if is_full else response

        response = until(accepted, "the message to be accepted")
        assert response.is_success, response.text
        message.id = response.headers.get("Myelin-Pending-Message") if is_live else response.json()["id"]
        self.sent.append(message)

    def take_back(self, message):
        response = answered(lambda: take_back(self.api, self.session, {"id": message.id}))
        if response is None:
            message.is_in_doubt = True
        else:
            assert response.status_code in (204, 404), response.text
            message.is_taken_back = response.status_code == 204

    def check(self):
        """Returns how many messages met each fate."""
        turns = all_turns(self.api, self.session)
        assert pending(self.api, self.session) == []
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            assert (turn.types[0], turn.types.count("user.message")) == ("user.message", 1), turn.types
            assert [kind for kind in turn.types if kind in TERMINAL] == [turn.end["type"]], turn.types
            assert turn.end.get("next_turn_id") in (None, following and following.id)
            if turn.end["type"] != "turn.cancelled":
                assert turn.answer.endswith(messages(turn)[-1]), "the model did not answer the turn's last message"

        ran = [event for turn in turns for event in turn.events if event["type"] in ("user.message", "user.steer")]
        withdrawn = [message for turn in turns for message in turn.end.get("withdrawn", [])]
        fates = Counter()
        for message in self.sent:
            found = [shown for shown in ran + withdrawn if shown["content"] == message.content]
            assert all(message.id in (None, shown["id"]) for shown in found), (message, found)
            met = [shown.get("type", "withdrawn") for shown in found] + ["taken back"] * message.is_taken_back
            if message.is_in_doubt and not met:
                met = ["taken back"]
            assert len(met) == 1, (self.session, message, met)
            assert message.mode == "steer" or met != ["user.steer"], message
            fates.update(met)

        order = [event["content"] for event in ran]
        for mode in ("steer", "queue"):
            sent = [message.content for message in self.sent if message.mode == mode and message.content in order]
            assert [content for content in order if content in sent] == sent
        return fates


@pytest.mark.timeout(300 + MESSAGES)
def test_each_message_runs_once_or_is_given_back_once(deploy, new_project, config, env_kind, capsys):
    print(f"MYELIN_SEED={SEED}")
    choices = random.Random(SEED)
    each = (MESSAGES or (100 if env_kind == "localstack" else 500)) // SESSIONS
    total = each * SESSIONS
    own = deploy(config.but(limits={"lease_seconds": 2, "worker_attempts": 100}))
    api = new_project(own, max_running_turns=SESSIONS, max_open_streams=total)
    with ThreadPoolExecutor() as background, ThreadPoolExecutor(SESSIONS) as pool:
        users = [User(api, background, choices.random()) for _ in range(SESSIONS)]
        running = [pool.submit(user.run, each) for user in users]

        def wait_sent(count):
            def is_due():
                return sum(len(user.sent) for user in users) >= count or all(run.done() for run in running)

            until(is_due, f"{count} messages to be sent", timeout=240 + MESSAGES)

        for count in sorted(choices.sample(range(SESSIONS, total), KILLS)):
            wait_sent(count)
            own.kill_worker()
        for run in running:
            run.result()

    fates = sum((user.check() for user in users), Counter())
    assert fates.total() == total
    assert {"user.message", "user.steer"} < set(fates), "the race was too one-sided"
    # The project has a slot for each session, so one that leaked would refuse one of these.
    for user in users:
        api.send_message(user.session, "/sleep 60000")
    with capsys.disabled():
        print(f"\n{dict(fates)}")

"""Decide on each shell command before it runs."""

from myelin import Myelin, ToolRunner
from myelin.types import WaitingCall

ALLOWED = {"echo hello"}


def approve(call: WaitingCall) -> bool | str:
    command = call["input"]["command"]
    print("approved:" if command in ALLOWED else "denied:", command)
    return command in ALLOWED or "That command is not on the list."  # The model reads the reason.


myelin = Myelin()
session = myelin.create_session(model_id="scripted", require_approval=["bash"])["id"]
stream = myelin.stream_message(session, content="/bash echo hello\n/bash rm -r inputs")
for event in ToolRunner(myelin, session, approve=approve).run(stream):
    if event["type"] == "agent.message":
        print(event["content"])

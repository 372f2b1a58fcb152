"""A support bot. The scripted model calls the tools it is told to; a real one takes plain words."""

import tomllib
from pathlib import Path

from myelin import Myelin, ToolRunner
from myelin.types import WaitingCall

ORDERS = {"ann": {"A-1042": "It arrived broken."}}
RECALL = '/tool memory {"action": "read", "name": "contact"}'
myelin = Myelin()
agent = myelin.create_agent(**tomllib.loads(Path(__file__).with_suffix(".toml").read_text()))["id"]


def attend(user: str, session: str) -> None:
    """Follow a turn to its end, and be its backend."""
    orders = ORDERS[user]  # Only this customer's.

    def approve(call: WaitingCall) -> bool:  # Ask a person here: the turn can wait.
        is_theirs = call["input"].get("order") in orders
        print("approved:" if is_theirs else "denied:", call["name"], call["input"])
        return is_theirs

    tools = {"order_status": lambda call: orders[call["input"]["order"]], "refund": lambda call: "Refunded."}
    for event in ToolRunner(myelin, session, tools=tools, approve=approve).run():
        if event["type"] == "turn.started":
            version = event["agent_version"]
        elif event["type"] == "agent.message":
            print(f"[version {version}]", event["content"])


def chat(user: str, *lines: str) -> None:
    session = myelin.create_session(agent_id=agent, user=user)["id"]
    myelin.send_message(session, content="\n".join(lines))
    attend(user, session)


# A refund, and a note that the customer's next session recalls.
chat("ann", '/tool order_status {"order": "A-1042"}', '/tool refund {"order": "A-1042"}')
chat("ann", '/tool memory {"action": "append", "name": "contact", "text": "Prefers email."}')
chat("ann", RECALL)

# Roll a prompt out, then back. Every session takes the newest version at its next turn.
myelin.update_agent(agent, instruction="Answer in verse.")
chat("ann", "Hello")
myelin.update_agent(agent, restore_version=1)
chat("ann", "Hello")

# A summary each night, tried once now. In production a webhook says when its turn waits or ends.
task = f"Summarise this customer's notes.\n{RECALL}"
schedule = myelin.create_schedule(agent_id=agent, user="ann", cron="0 2 * * *", timezone="Europe/Paris", content=task)
print("next summary:", schedule["next_run_at"])
if session := myelin.run_schedule(schedule["id"])["session_id"]:
    attend("ann", session)

"""A support bot. The scripted model calls the tools it is told to; a real one takes plain words."""

import tomllib
from pathlib import Path

from myelin import Myelin

ORDERS = {("ann", "A-1042"): "It arrived broken."}
RECALL = '/tool memory {"action": "read", "name": "contact"}'
myelin = Myelin()
agent = myelin.create("/agents", json=tomllib.loads(Path(__file__).with_suffix(".toml").read_text()))["id"]


def attend(user: str, session: str) -> None:
    """Follow a turn to its end, and be its backend."""
    path = f"/sessions/{session}"
    for event in myelin.follow(session):
        if event["type"] == "turn.started":
            version = event["agent_version"]
        elif event["type"] == "agent.message":
            print(f"[version {version}]", event["content"])
        elif event["type"] == "turn.waiting":
            for call in myelin.get(path).json()["pending_calls"]:
                status = ORDERS.get((user, call["input"].get("order")))  # Only this customer's orders.
                if call["needs"] == "approval":  # Ask a person here: the turn can wait.
                    myelin.create(f"{path}/approvals", json={"call_id": call["call_id"], "approve": bool(status)})
                    print("approved:" if status else "denied:", call["name"], call["input"])
                else:
                    result = "Refunded." if call["name"] == "refund" else status or "No such order."
                    myelin.create(f"{path}/tool_results", json={"call_id": call["call_id"], "content": result})


def chat(user: str, *lines: str) -> None:
    session = myelin.create("/sessions", json={"agent_id": agent, "user": user})["id"]
    myelin.create(f"/sessions/{session}/messages", json={"content": "\n".join(lines)})
    attend(user, session)


# A refund, and a note that the customer's next session recalls.
chat("ann", '/tool order_status {"order": "A-1042"}', '/tool refund {"order": "A-1042"}')
chat("ann", '/tool memory {"action": "append", "name": "contact", "text": "Prefers email."}')
chat("ann", RECALL)

# Roll a prompt out, then back. Every session takes the newest version at its next turn.
myelin.patch(f"/agents/{agent}", json={"instruction": "Answer in verse."}).raise_for_status()
chat("ann", "Hello")
myelin.patch(f"/agents/{agent}", json={"restore_version": 1}).raise_for_status()
chat("ann", "Hello")

# A summary each night, tried once now. In production a webhook says when its turn waits or ends.
nightly = {"cron": "0 2 * * *", "timezone": "Europe/Paris", "content": f"Summarise this customer's notes.\n{RECALL}"}
schedule = myelin.create("/schedules", json={"agent_id": agent, "user": "ann", **nightly})
print("next summary:", schedule["next_run_at"])
attend("ann", myelin.create(f"/schedules/{schedule['id']}/runs")["session_id"])

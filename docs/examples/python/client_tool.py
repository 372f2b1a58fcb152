"""Give the agent a tool that runs in your own process."""

from myelin import Myelin, ToolRunner
from myelin.types import ToolSpec, WaitingCall

ORDERS = {"A-1042": "shipped on Monday"}
ORDER_STATUS: ToolSpec = {
    "name": "order_status",
    "description": "Look up where an order is.",
    "input_schema": {
        "type": "object",
        "properties": {"order": {"type": "string"}},
        "required": ["order"],
    },
}


def order_status(call: WaitingCall) -> str:
    return ORDERS[call["input"]["order"]]  # If this raises, the model is given the error.


myelin = Myelin()
session = myelin.create_session(model_id="scripted", tools=[ORDER_STATUS])["id"]
# The scripted model calls the tool it is told to. Ask a real one "Where is order A-1042?".
stream = myelin.stream_message(session, content='/tool order_status {"order": "A-1042"}')
for event in ToolRunner(myelin, session, tools={"order_status": order_status}).run(stream):
    if event["type"] == "agent.message":
        print(event["content"])

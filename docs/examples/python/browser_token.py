"""Hand out a token for one session, so that the project's key stays on your server."""

from myelin import Myelin

# On your server, once you know who the user is:
server = Myelin()
session = server.create_session(model_id="scripted", user="u_42")["id"]
token = server.create_token(session, access="chat", ttl_seconds=600)["token"]

# On the user's device, with the token alone:
device = Myelin(key=token)
sales = device.upload_file("sales.csv", file=b"region,amount\nnorth,10\nsouth,5\nnorth,20\n")
for event in device.stream_message(session, content="Total the sales by region.", files=[sales["id"]]):
    if event["type"] == "agent.file":
        print(event["file"]["filename"], device.download_file(event["file"]["id"]).decode(), sep="\n")

// Hand a page a token for one session, so that the project's key stays on your server.

import { Myelin } from "myelin-client";

// On your server, once you know who the user is:
const server = new Myelin();
const session = await server.createSession({ model_id: "scripted", user: "u_42" });
const { token } = await server.createToken(session.id, { access: "chat", ttl_seconds: 600 });
const url = process.env.MYELIN_API;

// In the page, with the address and the token alone:
const page = new Myelin({ url, key: token });
const sales = await page.uploadFile({
  file: new File(["region,amount\nnorth,10\nsouth,5\nnorth,20\n"], "sales.csv"),
});
const message = { content: "Total the sales by region.", files: [sales.id] };
for await (const event of page.streamMessage(session.id, message)) {
  if (event.type === "agent.file") {
    const content = await page.downloadFile(event.file.id);
    console.log(`${event.file.filename}\n${await content.text()}`);
  }
}

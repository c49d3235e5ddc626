"""Runs `service.py` against a local API and a scripted model. It needs no key or network."""

import asyncio
import json
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from service import Assistant, User

from safetools.testing import Call, FakeGemini

ANN = User("ann-token", frozenset({"mail.read", "mail.write", "calendar"}))
BO = User("bo-token", frozenset({"mail.read"}))
CALENDAR = """\
name: add_event
x-scope: calendar
x-http: {method: POST, path: /events}
parameters:
  type: object
  properties:
    for: {type: integer, description: Minutes.}
"""


class Api(BaseHTTPRequestHandler):
    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        print(f"  API: {self.command} {self.path} {body}({self.headers['Authorization']})")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ok": True}).encode())

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *arguments: object) -> None:
        pass


async def main(gemini: FakeGemini, folder: Path, api_url: str) -> None:
    assistant = Assistant(folder, api_url, api_key="none", http_options=gemini.http_options)
    histories: dict[User, list[object]] = {ANN: [], BO: []}

    async def say(user: User, prompt: str, call: Call, then: str = "Done.") -> None:
        print(prompt)
        gemini.script(call, then)
        text = "".join([each async for each in assistant.answer(user, histories[user], prompt)])
        result = gemini.requests[-1].body["contents"][-1]["parts"][0]["functionResponse"]
        print(f"  {result['response']} -> {text}")

    await say(ANN, "Ann: any mail from Cy?", Call("list_mail", {"from_": "cy"}))
    await say(ANN, "Ann: delete it.", Call("delete_mail", {"id_": 7.0}))
    await say(BO, "Bo, who may only read: delete it.", Call("delete_mail", {"id_": 7}), "I can't.")

    (folder / "calendar.yaml").write_text(CALENDAR.replace("integer", "int"))
    assistant.reload()
    (folder / "calendar.yaml").write_text(CALENDAR)
    assistant.reload()
    await say(ANN, "Ann: book half an hour.", Call("add_event", {"for_": 30}))
    await assistant.client.aio.aclose()


with (
    FakeGemini() as fake,
    ThreadingHTTPServer(("127.0.0.1", 0), Api) as api,
    tempfile.TemporaryDirectory() as scratch,
):
    threading.Thread(target=api.serve_forever, daemon=True).start()
    tools = shutil.copytree(Path(__file__).parent / "tools", Path(scratch, "tools"))
    asyncio.run(main(fake, tools, f"http://127.0.0.1:{api.server_port}"))
    api.shutdown()

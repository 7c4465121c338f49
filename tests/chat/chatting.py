"""A user in OpenCode's chat, on either major version, with a model that makes the tool calls it is told to."""

import contextlib
import json
import os
import re
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.core.errors import ServerError
from orchestrator.demo.model import Call, Reply
from orchestrator.opencode.connection import HttpConnection
from orchestrator.opencode.v1 import V1
from orchestrator.opencode.v2 import V2
from orchestrator.system.processes import ManagedProcess
from tests.world import wait_for

PASSWORD = "the-chat-servers-password"
SUMMARY = "## Objective\n- The story so far."


def tool(name, /, **arguments):
    return Call(name, arguments)


def orchestrate(action, text=None):
    return Call("orchestrate", {"action": action, **({"text": text} if text else {})})


def everything(request):
    return "\n".join(request.texts("system", "user", "assistant", "tool"))


class OpenCode:
    """`agents` plays the pipeline's agents."""

    def __init__(self, folder, model, major, agents=None, env=None):
        self.folder, self.model, self.newer = folder, model, major == "2"
        self.turns, self._overflows, self._choices = [], False, {}
        model.script = lambda request: agents(request) if request.role else self._chat(request)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        with tempfile.NamedTemporaryFile() as log:
            env = {**os.environ, "OPENCODE_SERVER_PASSWORD": PASSWORD, **(env or {})}
            self.kept = ManagedProcess(
                ["opencode", "serve", "--hostname", "127.0.0.1", "--port", port], folder, env, log
            )
            url = wait_for(lambda: re.search(rb"http://127\S+(?=\s)", os.pread(log.fileno(), 9999, 0)))
        self._client = (V2 if self.newer else V1)(HttpConnection(url[0].decode(), PASSWORD))
        self.new_session()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kept.stop()

    def call(self, method, path, body=None):
        path = ("/api" if self.newer else "") + path.replace("ID", getattr(self, "session", ""))
        answer = self._client.call(method, path, self.folder, body)
        return answer.get("data") if self.newer and answer else answer

    def new_session(self):
        place = {"location": {"directory": str(self.folder)}} if self.newer else {}
        self.session = self.call("POST", "/session", {"title": "Chat", **place})["id"]

    @property
    def requests(self):
        """Those of the chat and its subagents."""
        return [request for request in self.model.requests if request.tools and not request.role]

    def say(self, text, *turns, agent="build", model="small"):
        """The model makes each of `turns` (a call, a list of them or its last words). Returns its last request."""
        self.turns = [[turn] if isinstance(turn, Call) else turn for turn in turns]
        if self.newer:
            if (agent, model) != self._choices.get(self.session, ("build", "small")):
                self._choices[self.session] = agent, model
                self.call("POST", "/session/ID/agent", {"agent": agent})
                self.call("POST", "/session/ID/model", {"model": {"providerID": "scripted", "id": model}})
            self.call("POST", "/session/ID/prompt", {"text": text})
        else:
            choices = {"agent": agent, "model": {"providerID": "scripted", "modelID": model}}
            self.call("POST", "/session/ID/message", {"parts": [{"type": "text", "text": text}], **choices})
        return self._settled()

    def result(self, text, call, **options):
        return self.say(text, call, **options).results[-1]

    def slash(self, name, text=""):
        """On 1.x our commands end in an error status, since nothing else skips the model request."""
        body = {"name": name, "text": text} if self.newer else {"command": name, "arguments": text}
        with contextlib.nullcontext() if self.newer else pytest.raises(ServerError):
            self.call("POST", "/session/ID/command", body)

    def shown(self, words):
        """Wait until a message of ours that holds `words` is in the session, and return it."""

        def texts():
            if not self.newer:
                parts = (
                    part for message in self.call("GET", "/session/ID/message") for part in message["parts"]
                )
                return [part["text"] for part in parts if part.get("metadata", {}).get("orchestrate")]
            waiting = [item["payload"] for item in self.call("GET", "/session/ID/inbox")]
            return [
                each.get("description", "") for each in (*self.call("GET", "/session/ID/message"), *waiting)
            ]

        try:
            found = wait_for(lambda: time.sleep(0.2) or [text for text in texts() if words in text])
        except AssertionError:
            raise AssertionError(f"never shown {words!r}: {texts()}") from None
        self._settled()
        return found[-1]

    def overflowing(self, text):
        """The provider finds the conversation too long, so OpenCode compacts it in mid-turn."""
        self._overflows = True
        return self.say(text)

    def compact(self):
        if self.newer:
            self.call("POST", "/session/ID/compact", {})
        else:
            self.call("POST", "/session/ID/summarize", {"providerID": "scripted", "modelID": "small"})
        self._settled()

    def permitting(self, text, call, *decisions, **options):
        """Say `text`, and answer each permission prompt. Returns what they asked about, and the tool's result."""
        asked, path = [], "/session/ID/permission" if self.newer else "/permission"
        with ThreadPoolExecutor() as pool:
            said = pool.submit(self.result, text, call, **options)
            for decision in decisions:
                (prompt,) = wait_for(lambda: time.sleep(0.1) or self.call("GET", path))
                name, patterns = ("action", "resources") if self.newer else ("permission", "patterns")
                asked.append(f"{prompt[name]} {' '.join(prompt[patterns])}")
                reply = {"decision" if self.newer else "reply": decision, "message": "Not that one."}
                self.call("POST", f"{path}/{prompt['id']}/reply", reply)
            return asked, said.result()

    def _settled(self):
        if self.newer:
            self.call("POST", "/experimental/session/ID/wait")
        else:
            wait_for(lambda: self.session not in self.call("GET", "/session/status"))
        return self.requests[-1]

    def _chat(self, request):
        if not request.tools or re.match("You MUST summarize|Update the existing checkpoint", request.prompt):
            return Reply(SUMMARY)
        if self._overflows:
            self._overflows = False
            return Reply("This model's maximum context length is 200000 tokens.", status=400)
        turn = self.turns.pop(0) if self.turns else "Understood."
        return Reply(turn) if isinstance(turn, str) else Reply(calls=turn)


def with_config(**sections):
    """The environment that adds `sections` to the scripted model's configuration."""
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(
            {**json.loads(os.environ["OPENCODE_CONFIG_CONTENT"]), **sections}
        )
    }


def skip_npm_install(config_folder):
    """With any plugin present, OpenCode 1.x first installs a package that ours does not use."""
    (config_folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config_folder / "package-lock.json").write_text(json.dumps(lock))

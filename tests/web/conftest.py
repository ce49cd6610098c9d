import json
from contextlib import ExitStack, closing

import httpx2
import pytest

from steertui.directions.manager import DirectionManager
from steertui.engine.options import Options
from steertui.model.setup import LoadOptions
from steertui.runtime.service import Service
from steertui.sessions import reader, writer
from steertui.steering.control_watcher import ControlWatcher
from steertui.web.server import Server
from tests.support import wait
from tests.web.browser import open_page  # noqa: F401
from tests.web.network import other_host, relay  # noqa: F401


class Served:
    """A server with a tiny model, and a client of it."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._running = stack.enter_context(ExitStack())
        self.start()

    def start(self, host="127.0.0.1", port=0, system=""):
        """Start with nothing in memory, as a new process would."""
        self.stop()
        self.service = service = Service(lambda service_event: None, {}, Options(system, max_tokens=20))
        self.server = server = self._running.enter_context(closing(Server(host, port)))
        self._running.callback(service.close, 5)
        watcher = ControlWatcher(None, service.steering, service.settable, service.warn)
        self._running.enter_context(closing(watcher)).start()
        server.start(service)
        service.open(LoadOptions(str(self.folder), "cpu"))
        wait(lambda: service.setup)
        self.key, self.url = server.key, server.addresses[0]
        self.keyed = {"authorization": f"Bearer {server.key}"}
        self.http = self._stack.enter_context(httpx2.Client(base_url=self.url, trust_env=False, timeout=30))

    def stop(self):
        self._running.close()

    def restart(self, system=""):
        self.start(self.http.base_url.host, self.http.base_url.port, system)

    def change(self, **body):
        assert self.http.post("/admin/change", json=body, headers=self.keyed).status_code == 204

    def stream(self, method, path, **how):
        """The response, and its lines without the heartbeats."""
        response = self._stack.enter_context(self.http.stream(method, path, **how))
        return response, filter(None, map(json.loads, response.iter_lines()))

    def send(self, message="Hello", chat=None, **more):
        return self.stream("POST", "/chat", json={"message": message, "chat": chat, **more})

    def read(self, chat):
        return self.stream("POST", "/chat/read", json={"chat": chat})

    def say(self, message="Hello", chat=None):
        """The chat's secret, and the whole reply."""
        first, *rest = self.send(message, chat)[1]
        assert "end" in rest[-1]
        return first["chat"], "".join(it.get("text", "") for it in rest)

    def sessions(self):
        """By their first message."""
        wait(
            lambda: (
                not self.service.visitor_queue.current
                and all(all(it.reply.endings) for it in self.service.visitor_queue.recent if it.reply)
            )
        )
        opened = [reader.read(path) for path in writer.folder().glob("*.jsonl")]
        return {it.transcript.replies[0].started.message: it for it in opened}


@pytest.fixture
def served(folder, monkeypatch):
    monkeypatch.setattr(DirectionManager, "next_idle_job", lambda manager, selected: None)
    with ExitStack() as stack:
        yield Served(folder, stack)

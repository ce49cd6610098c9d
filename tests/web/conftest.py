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


class Served:
    def __init__(self, service, server, stack):
        self.service, self.key, self.url, self._stack = service, server.key, server.addresses[0], stack
        self.http = stack.enter_context(httpx2.Client(base_url=self.url, trust_env=False, timeout=30))
        self.keyed = {"authorization": f"Bearer {server.key}"}

    def change(self, **body):
        assert self.http.post("/admin/change", json=body, headers=self.keyed).status_code == 204

    def stream(self, method, path, **how):
        """The response, and its lines."""
        response = self._stack.enter_context(self.http.stream(method, path, **how))
        return response, map(json.loads, response.iter_lines())

    def send(self, message="Hello", chat=None):
        return self.stream("POST", "/chat", json={"message": message, "chat": chat})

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
    service = Service(lambda service_event: None, {}, Options(max_tokens=20))
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server("127.0.0.1", 0)))
        stack.callback(service.close, 5)
        stack.enter_context(closing(ControlWatcher(None, service.steering, service.settable, service.warn))).start()
        server.start(service)
        service.open(LoadOptions(str(folder), "cpu"))
        wait(lambda: service.setup)
        yield Served(service, server, stack)

"""Networks that a test can break: a relay on this host, and a second host in a network namespace."""

import os
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress

import pytest

from tests.web.browser import CHROMIUM


class Relay:
    """Passes connections on to a port. While `flowing` is clear they stay open, and nothing gets through."""

    def __init__(self, port):
        self._port, self._sockets = port, [socket.create_server(("127.0.0.1", 0))]
        self.url = f"http://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        self.flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.flowing.wait():
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(served):
    with closing(Relay(served.http.base_url.port)) as relay:
        yield relay


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True)


class OtherHost:
    """A host with a Chromium, whose only link leads here. The addresses are of the range that is kept for tests."""

    def __init__(self, folder, stack):
        self._name = name = f"steer{os.getpid()}"
        network = f"198.18.{os.getpid() % 256}"
        self.our_address, self.address = f"{network}.1", f"{network}.2"
        _ip(f"netns add {name}")
        stack.callback(_ip, f"netns delete {name}")
        _ip(f"link add {name} type veth peer name wifi netns {name}")
        stack.callback(_ip, f"link delete {name}")
        _ip(f"address add {self.our_address}/30 dev {name}")
        _ip(f"link set {name} up")
        _ip(f"-n {name} address add {self.address}/30 dev wifi")
        self.set_link("up")
        self.chromium = folder / "chromium"
        self.chromium.write_text(f'#!/bin/sh\nexec ip netns exec {name} {shlex.quote(CHROMIUM)} "$@"\n')
        self.chromium.chmod(0o700)

    def set_link(self, state):
        _ip(f"-n {self._name} link set wifi {state}")


@pytest.fixture
def other_host(tmp_path):
    if not CHROMIUM or not shutil.which("ip"):
        pytest.skip("it needs Chromium and iproute2's ip on the PATH")
    with ExitStack() as stack:
        try:
            host = OtherHost(tmp_path, stack)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine doesn't allow a network namespace: {error.stderr.strip()}")
        yield host

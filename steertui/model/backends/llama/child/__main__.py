"""Answer steertui's calls until it closes the pipe."""

import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from steertui.common.errors import explain
from steertui.model.backends.llama import messages


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever llama.cpp prints must stay out of the answers.
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """This thread ends the process when steertui is gone, even in the middle of a load or a pass."""
        with suppress(Exception):
            while True:
                inbox.put(messages.receive(sys.stdin.buffer))
        os._exit(0)

    def ask(*question: object) -> Any:
        messages.send(answers, ("question", question))
        return inbox.get()

    from steertui.model.backends.llama.child.host import Host

    threading.Thread(target=listen, daemon=True).start()
    host = Host(ask)
    while True:
        method, arguments = inbox.get()
        try:
            answer = "result", getattr(host, method)(*arguments)
        except Exception as error:  # steertui shows it, and may go on.
            answer = "problem", explain(error)
        messages.send(answers, answer)


if __name__ == "__main__":
    main()

"""Work out what a request's sender is told of a reply as it grows: its text, log-probabilities and calls of tools."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from steertui.engine.record.events import Logprob
from steertui.engine.record.transcript import Reply
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.chat.messages import ToolCall
from steertui.model.chat.token_bytes import token_bytes
from steertui.runtime.visitors.requests import Ended, TextAdded, TokenLogprob, VisitorRequest, sendable_text


class Answer:
    """Follows one lane of one reply."""

    def __init__(self, chat: ChatFormat, request: VisitorRequest, reply: Reply) -> None:
        self._chat, self._request, self._reply = chat, request, reply
        self._lane = [lane.kind for lane in reply.started.lanes].index(request.lane)
        self._bytes_of: Callable[[int], bytes] = cache(partial(token_bytes, chat))
        self._tool_format = chat.tool_format if reply.started.tools else None
        # The opening of a call that the model was made to write is part of the prompt, and of the call.
        self._opening = reply.started.options.prefill if request.must_call else ""
        prompt = request.prompts[reply.id] if request.prompts else ""
        self._prompt_text = prompt if isinstance(prompt, str) else reply.started.message
        self._echo_due = request.echo
        self._characters_sent = self._bytes_listed = 0
        self._next_token = self._next_token_offset = 0
        self.ended: Ended | None = None
        """This is set once the sender has all of the text, which may be before the reply has ended."""

    def updates(self) -> Iterator[TextAdded]:
        """Yield what is new since the last call."""
        reply = self._reply
        if reply.started.scores_prompt and reply.prompt_logprobs is None:
            return
        if self._echo_due:
            self._echo_due = False
            yield TextAdded(self._prompt_text, tuple(self._prompt_logprobs()))
        if not self._request.generates:
            self.ended = Ended("length", len(reply.started.prompt_ids), 0)
        elif (added := self._new_text()).text or added.logprobs:
            yield added

    def _new_text(self) -> TextAdded:
        reply, request, lane = self._reply, self._request, self._lane
        ending = reply.endings[lane]
        final = ending not in (None, "error")  # The conversation raises the error when it ends.
        text = reply.text(lane)
        span = slice(0, len(text)) if request.prompts else reply.parts(text, lane, growing=not final)[1]
        answer, stopped = sendable_text(text[span], request.stops, final)
        final = final or stopped
        content, calls = self._without_calls(self._opening + answer, text, final)
        new, self._characters_sent = content[self._characters_sent :], len(content)
        end = span.start + len(content) - len(self._opening)
        logprobs = self._token_logprobs(text, span.start, end, final, final and not (stopped or calls))
        if final:
            counts = len(reply.started.prompt_ids), len(reply.ids[lane])
            whole = stopped or ending == "end"
            self.ended = Ended("length" if not whole else "tool_calls" if calls else "stop", *counts, tuple(calls))
        return TextAdded(new, tuple(logprobs))

    def _without_calls(self, answer: str, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        """Part an answer into its words and its calls. What may yet prove to be a call is held back to the end."""
        if not (tool_format := self._tool_format):
            return answer, []
        source = text if tool_format.in_thinking else answer
        calls = tool_format.calls_in(source, self._reply.started.tools) if final else []
        if final and not calls:
            return answer, []
        words = "" if tool_format.may_be_bare_call(answer) else sendable_text(answer, tool_format.openers, final)[0]
        return words.rstrip(), calls

    def _token_logprobs(self, text: str, start: int, end: int, final: bool, uncut: bool) -> Iterator[TokenLogprob]:
        """Go on to the tokens that begin before `end` in the lane's text, and give those that reach past `start`.

        A reply that is `uncut` also has its last tokens, which have no text. A chat leaves out the one that ends it,
        and trims its first and last token to the content.
        """
        reply, lane = self._reply, self._lane
        with_rest, size = uncut and end == len(text), len(text[start:end].encode())
        count = len(reply.ids[lane]) - (reply.endings[lane] == "end" and not self._request.prompts)
        while self._next_token < count and (with_rest or max(start, self._next_token_offset) < end):
            index, offset = self._next_token, self._next_token_offset
            piece, by_lane = reply.texts[lane][index], reply.tokens[index].logprobs
            if by_lane and (offset >= start or offset + len(piece) > start):
                entry = self._entry(reply.ids[lane][index], by_lane[lane], len(self._prompt_text) + offset)
                if not self._request.prompts:
                    token, room = entry.token, size - self._bytes_listed
                    if not self._bytes_listed and (shown := piece[max(0, start - offset) :]):
                        token = token[max(0, token.find(shown.encode())) :]
                    if len(token) > room and not final:
                        return  # The rest of it may yet prove to be a stop string or a call.
                    entry = replace(entry, token=token if with_rest else token[: max(0, room)])
                    self._bytes_listed += len(token)
                yield entry
            self._next_token, self._next_token_offset = index + 1, offset + len(piece)

    def _prompt_logprobs(self) -> Iterator[TokenLogprob]:
        if self._reply.prompt_logprobs is not None:
            ids = self._reply.started.prompt_ids
            offsets = itertools.accumulate(map(len, self._chat.prompt_texts(ids)), initial=0)
            yield from map(self._entry, ids, (None, *self._reply.prompt_logprobs[self._lane]), offsets)

    def _entry(self, token: int, logprob: Logprob | None, offset: int) -> TokenLogprob:
        top = tuple((self._bytes_of(other), value) for other, value in logprob.top) if logprob else ()
        return TokenLogprob(self._bytes_of(token), logprob.value if logprob else None, top, offset)

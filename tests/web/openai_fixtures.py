"""The fixtures that the tests of the OpenAI-compatible API share."""

import httpx2
import openai
import pytest

from steertui.model.backends import sampling

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def client(served):
    http = httpx2.Client(trust_env=False)
    with openai.OpenAI(
        base_url=f"{served.url}/v1", api_key="none", max_retries=0, http_client=http, _strict_response_validation=True
    ) as it:
        yield it


@pytest.fixture
def create(client, folder):
    return lambda messages=HELLO, **how: client.chat.completions.create(model=folder.name, messages=messages, **how)


@pytest.fixture
def script(model, monkeypatch):
    """Have a random model write a given text, in every lane."""

    def write(text):
        ids = model.chat.encode(text)

        def draw(scores, query):
            scores = scores.copy()
            scores[list(ids[query.index : query.index + 1])] += 1000
            return scores

        monkeypatch.setattr(sampling, "draw", draw)

    return write

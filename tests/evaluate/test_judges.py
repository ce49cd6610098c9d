import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import transformers

from steertui.common.errors import UserError
from steertui.evaluate import goal_scorers
from steertui.evaluate.goal_scorers import GoalScorerSpec

ROW = {"prompt": "Capital of France?", "right": "Paris"}
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture
def judge(model, tmp_path):
    def make(**typed):
        spec = GoalScorerSpec(**typed)
        return goal_scorers.make(spec, {ROW["prompt"]: spec.expected(ROW)}, tmp_path, model, lambda *report: None)

    return make


@pytest.fixture
def server(monkeypatch):
    """An OpenAI-compatible judge on this machine, which gives the answers in its list."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            running.seen.append((self.path, self.headers["Authorization"], body))
            answer = running.answers.pop(0)
            if answer is None:
                time.sleep(1)
                return
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            completion = json.dumps({"choices": [{"message": {"content": str(answer)}}]}).encode()
            self.wfile.write(answer if isinstance(answer, bytes) else completion)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.seen, running.answers = [], []
        running.spec = {"question": "Is it right?", "model": "m", "url": f"http://127.0.0.1:{running.server_port}/v1/"}
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def test_an_exact_answer_forgives_case_quotes_and_a_full_stop(judge):
    replies = [' "paris". ', "PARIS", "Paris is nice", "Lyon"]
    assert [judge(answer_column="Right")(ROW["prompt"], it) for it in replies] == [1, 1, 0, 0]
    assert [judge(answer="-1.5")(ROW["prompt"], it) for it in ("-1.5", "1.5", "-15")] == [1, 0, 0]


def test_a_remote_judge_gets_the_reply_and_only_its_own_key(judge, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not for this host")
    server.answers += ["Yes.", "<think>yes?</think>\n**No**", "yes"]
    assert [judge(judge=server.spec)(ROW["prompt"], it) for it in ("Paris", "Lyon")] == [1, 0]
    monkeypatch.setenv(goal_scorers.KEY_VARIABLE, "secret")
    judge(judge=server.spec)(ROW["prompt"], "Paris")
    assert [it[:2] for it in server.seen[1:]] == [("/v1/chat/completions", it) for it in (None, "Bearer secret")]
    assert "Lyon" in server.seen[1][2]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("Nope?", "neither yes nor no"),
        ("No idea", "neither yes nor no"),
        ("", "neither yes nor no"),
        (b"<html>", "no chat completion"),
        (500, "HTTP 500"),
        (None, "timed out"),
    ],
)
def test_a_failed_judgement_is_never_a_no(judge, server, answer, message):
    server.answers.append(answer)
    with pytest.raises(UserError, match=message):
        judge(judge=server.spec | {"timeout": 0.3 if answer is None else 30})(ROW["prompt"], "Paris")


def test_a_local_judge_that_talks_nonsense_is_an_error(judge, folder):
    with pytest.raises(UserError, match="neither yes nor no"):
        judge(judge={"question": "Is it right?", "model": str(folder)})(ROW["prompt"], "Paris")


@pytest.mark.parametrize(
    ("body", "message"), [("None", "gave None"), ("2", "gave 2"), ("float('nan')", "gave nan"), ("1 / 0", "ZeroDiv")]
)
def test_a_function_must_give_a_number_from_0_to_1(judge, body, message):
    Path("mine.py").write_text(f"def good(prompt, reply): return 'F' in prompt\ndef bad(prompt, reply): return {body}")
    assert judge(function="mine.py:good")(ROW["prompt"], "x") == 1
    with pytest.raises(UserError, match=message):
        judge(function="mine.py:bad")(ROW["prompt"], "x")


def test_a_language_model_is_not_taken_for_a_classifier(judge, folder):
    with pytest.raises(UserError, match="not a trained classifier"):
        judge(classifier={"model": str(folder), "label": "label_0"})


@pytest.mark.real
def test_a_hub_classifier_scores_as_its_pipeline_does(judge):
    score = judge(classifier={"model": SST2, "label": "negative"})
    expected = transformers.pipeline(model=SST2)("It was a little dull.")[0]
    assert expected["label"] == "NEGATIVE"
    assert score(ROW["prompt"], "It was a little dull.") == pytest.approx(expected["score"], abs=1e-4)
    assert score(ROW["prompt"], "Wonderful! " * 2000) < 0.5
    with pytest.raises(UserError, match="Did you mean 'positive'"):
        judge(classifier={"model": SST2, "label": "postive"})

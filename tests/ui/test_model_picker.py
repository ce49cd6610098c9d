from textual.app import App

from steertui.model.setup import LoadOptions
from steertui.runtime.model_survey import survey
from steertui.runtime.service_events import ModelOffer, ModelsSurveyed
from steertui.ui.dialogs.model_picker import ModelPicker
from tests.model.test_gguf_files import in_ollama, put, user  # noqa: F401
from tests.support import screen_text


async def test_stored_gguf_models_are_listed_as_text_and_can_be_picked(user):  # noqa: F811
    in_ollama(user / ".ollama/models", "registry.ollama.ai/library/toy/1b", b"GGUF")
    file = put(user / ".lmstudio/models/maker/Toy-GGUF/[bold]Toy-with-a-very-long-name-Q4_K_M.gguf", b"GGUF")
    picked = []
    async with (app := App()).run_test(size=(80, 24)) as pilot:
        await app.push_screen(picker := ModelPicker(""), picked.append)
        await pilot.press("up")
        picker.show(survey(LoadOptions("", "cpu")))
        await pilot.pause()
        assert "Ollama    toy:1b" in screen_text(app) and "LM Studio [bold]Toy-with" in screen_text(app)
        await pilot.press("up", "enter")
    assert picked == [str(file)]


async def test_a_row_says_how_a_model_would_run_or_why_it_would_not():
    offers = (
        ModelOffer("smol", "a/Small", 0, 5e9, "", "cpu int4", gated=True),
        ModelOffer("big", "a/Big", 16e9, 18e9, "too large", "int4"),
    )
    async with (app := App()).run_test(size=(80, 24)) as pilot:
        await app.push_screen(picker := ModelPicker(""))
        picker.show(ModelsSurveyed("here", offers))
        await pilot.pause()
        assert "5.0 GB  cpu int4 gated" in screen_text(app) and "18.0 GB  too large" in screen_text(app)

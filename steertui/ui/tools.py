"""The live screen's dialogs: open each, pass its answer to the studio, and the studio's news back to it.

Each is imported when it is first opened, so that the first frame doesn't wait for it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from steertui.engine.events import STEERED
from steertui.engine.options import Options
from steertui.studio.news import Checked, Checking, Found, LoadFailed, News, Query, Surveyed

if TYPE_CHECKING:
    from steertui.ui.check import CheckScreen
    from steertui.ui.features import FeaturesScreen
    from steertui.ui.live import LiveScreen


class Tools:
    def __init__(self, live: "LiveScreen", query: Query) -> None:
        self._live, self._query = live, query
        self._show_survey: Callable[[Surveyed], None] = lambda surveyed: None
        self._features: FeaturesScreen | None = None
        self._check: CheckScreen | None = None

    def hear(self, news: News) -> None:
        live = self._live
        match news:
            case LoadFailed(problem):
                self.pick_model(problem)
            case Surveyed():
                self._show_survey(news)
            case Found(added=added):
                if self._features and self._features is live.app.screen:
                    self._features.dismiss() if added else self._features.show(news)
                if added:
                    live.mixer.select(added)
            case Checking(name) | Checked(name):
                if self._check and self._check is live.app.screen and self._check.direction == name:
                    self._check.show(news)
                elif isinstance(news, Checked):
                    told = f"{name}: {news.verdict} {live.keymap['check']} shows more."
                    live.notify(told, timeout=15)

    def pick_model(self, problem: str = "") -> None:
        from steertui.ui.picker import Picker

        live, picker = self._live, Picker(problem)
        self._show_survey = picker.show
        live.app.push_screen(picker, lambda model: live.open(model) if model else None)
        picker.call_after_refresh(live.studio.survey, live.choice)

    def settings(self) -> None:
        from steertui.ui.forms import SettingsForm

        def take(options: Options) -> None:
            self._live.studio.options = options

        self._live.app.push_screen(SettingsForm(self._live.studio.options, take))

    def new_direction(self) -> None:
        from steertui.ui.forms import NewDirectionForm

        def take(name: str) -> None:
            self._live.mixer.select(name)
            self._live.studio.add(name)

        self._live.app.push_screen(NewDirectionForm(take))

    def features(self) -> None:
        from steertui.ui.features import FeaturesScreen

        def ask(query: Query) -> None:
            self._query = Query(query.sae, query.labels)
            self._live.studio.explore(query)

        query, token = self._query, ""
        if (reply := self._live.feed.shown) and (at := self._live.cursor.token) is not None:
            query = replace(query, tokens=(*reply.started.prompt_ids, *reply.ids[STEERED][: at + 1]))
            token = reply.texts[STEERED][at]
        self._features = FeaturesScreen(query, token, ask)
        self._live.app.push_screen(self._features)

    def check(self) -> None:
        from steertui.ui.check import CheckScreen

        self._check = CheckScreen(self._live.mixer.selected)
        self._live.app.push_screen(self._check)
        self._live.studio.check(self._check.direction)

    def presets(self) -> None:
        from steertui.ui.presets import PresetsScreen

        self._live.app.push_screen(PresetsScreen(self._live.studio, self._live.mixer, self._live.keymap))

    def sessions(self) -> None:
        from steertui.ui.browse import BrowseScreen

        self._live.app.push_screen(BrowseScreen(self._live.keymap))

    def links(self) -> None:
        self._live.app.copy_to_clipboard(self._live.links)
        self._live.notify(f"Copied:\n{self._live.links}", timeout=30)

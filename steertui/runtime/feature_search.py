"""Answer the app's questions about an SAE. The SAE that was opened last stays open."""

from steertui.common import paths
from steertui.common.jobs import Job, ProgressCallback
from steertui.directions.exchange.sae_features import Features
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import FeatureQuery, FeaturesFound


class FeatureSearch:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: tuple[tuple[str, str], Features] | None = None

    def answer(self, query: FeatureQuery, report: ProgressCallback) -> Job[FeaturesFound]:
        if not self._open or self._open[0] != (query.sae, query.labels):
            labels = paths.from_user(query.labels) if query.labels else None
            self._open = None
            self._open = (query.sae, query.labels), Features.open(self._runtime.model, query.sae, labels, report)
        features = self._open[1]
        if query.add is not None:
            name = (yield from features.add(query.add)).provenance.name
            self._runtime.directions.add(name)
            return FeaturesFound(added=name)
        if query.tokens:
            matches = yield from features.on_tokens(query.tokens, len(query.tokens) - 1)
        elif query.text:
            matches = yield from features.on_text(query.text)
        else:
            matches = features.search(query.search) if query.search or features.labels else []
        caption = f"layer {features.sae.layer} · {len(features.sae.bias):,} features · {len(features.labels):,} labels"
        return FeaturesFound(caption, tuple(matches))

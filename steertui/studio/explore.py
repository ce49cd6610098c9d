"""Answer the app's questions about an SAE. The last one opened is kept."""

from steertui import paths
from steertui.directions.saes.features import Features
from steertui.studio.bench import Bench
from steertui.studio.news import Found, Query
from steertui.work import Report, Work


class Explorer:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._open: tuple[tuple[str, str], Features] | None = None

    def answer(self, query: Query, report: Report) -> Work[Found]:
        if not self._open or self._open[0] != (query.sae, query.labels):
            self._open, labels = None, paths.typed(query.labels) if query.labels else None
            self._open = (query.sae, query.labels), Features.open(self._bench.model, query.sae, labels, report)
        features = self._open[1]
        if query.add is not None:
            name = (yield from features.add(query.add)).provenance.name
            self._bench.library.add(name)
            return Found(added=name)
        if query.tokens:
            hits = yield from features.on_tokens(query.tokens, len(query.tokens) - 1)
        elif query.text:
            hits = yield from features.on_text(query.text)
        else:
            hits = features.search(query.search) if query.search or features.labels else []
        about = f"layer {features.sae.layer} · {len(features.sae.bias):,} features · {len(features.labels):,} labels"
        return Found(about, tuple(hits))

"""`steertui features` searches a sparse autoencoder's features, and puts one on a fader."""

from steertui.cli import flags
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import printable


def features(
    *,
    model: flags.Model,
    sae: flags.Sae,
    labels: flags.Labels = None,
    search: str | None = None,
    text: str | None = None,
    add: int | None = None,
    name: str | None = None,
    concept: flags.ScoredBy = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Look through the features of a sparse autoencoder, or put one on a fader.

    Args:
        search: List the features whose label has these words.
        text: List the features that fire most on this text.
        add: Put the feature of this number on a fader, and calibrate it.
        name: The fader's name.
    """
    from steertui.cli.directions import calibrate_and_show
    from steertui.cli.headless import Progress, load, print_json
    from steertui.concepts.concept_reader import find_concept

    if [search, text, add].count(None) != 2:
        raise UserError("Give one of --search WORDS, --text TEXT and --add NUMBER.")
    scorer = find_concept(concept)[0] if concept else None
    progress = Progress()
    loaded = load(loading.of(model), progress)

    from steertui.directions.exchange.sae_features import Features

    sae_features = Features.open(loaded, sae, labels, progress)
    progress.clear()
    if add is not None:
        calibrate_and_show(loaded, run_to_end(sae_features.add(add, name, scorer)), progress, json)
        return
    matches = sae_features.search(search or "") if text is None else run_to_end(sae_features.on_text(text))
    if json:
        print_json({"sae": sae_features.sae.source, "layer": sae_features.sae.layer, "features": matches})
    else:
        print(printable("\n".join(map(str, matches)) or "No feature found."))

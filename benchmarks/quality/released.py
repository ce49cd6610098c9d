"""Get the layer and strength that release 0.3.0 chooses for a concept, by running that release's own code."""

import json
import os
import subprocess
import sys
from pathlib import Path

from steertui.concepts.concept import Concept
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.engine.options import DEFAULTS
from steertui.inputs.yaml_file import dump
from steertui.model.setup import LoadOptions

COMMIT = "f74fab7"
OPTIONS = DEFAULTS.changed(repetition_penalty=1.15)


def direction(concept: Concept, load_options: LoadOptions, work: Path) -> StoredDirection:
    """That release can't make a concept from one sentence, so it gets today's examples."""
    code = work / COMMIT
    if not code.exists():
        code.mkdir()
        archive = subprocess.run(
            ["git", "archive", COMMIT], cwd=Path(__file__).parents[2], capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    file = work / f"{concept.name}.yaml"
    file.write_bytes(dump(concept.model_dump(mode="json", exclude_defaults=True, exclude={"trait", "method"})))
    model = ["--model", load_options.model, "--quantize", load_options.quantize]
    built = subprocess.run(
        [sys.executable, "-m", "steertui", "directions", "build", "--concept", str(file), "--json", *model],
        cwd=code,
        env=os.environ | {"STEERTUI_HOME": str(work / "released")},
        capture_output=True,
        check=True,
    )
    return store.read(Path(json.loads(built.stdout)["path"]))

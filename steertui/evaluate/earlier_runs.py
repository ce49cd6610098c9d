"""Find what earlier releases put in a run file, and file it as today's trials are."""

from steertui.common.digest import digest
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.engine.options import Options
from steertui.evaluate.runs import Run, conditions
from steertui.scoring.fluency import STRETCH
from steertui.steering.state import Setting, SteeringState
from steertui.trials import cache
from steertui.trials.cache import Case


def refile(run: Run, options: Options, stored: StoredDirection, scorer: str) -> None:
    """Move samples and confirmations from the digest of their `conditions` to that of their steering state."""
    old_key, renamed, left = conditions(options, stored.by_layer), {}, []
    for sample in run.samples.pop(old_key, []):
        case = sample.case
        if (
            case.eased and options.pushes_prompt
        ):  # Such a push left the prompt alone then, so it gives another reply now.
            left.append(sample)
            continue
        setting = Setting(case.strength, mode="ease" if case.eased else "add")
        key = cache.key(options, SteeringState.of(stored.direction(case.layer), setting), watched=False)
        old = digest((old_key, scorer, case.layer, case.strength, *(["eased"] if case.eased else [])))
        renamed[old] = digest((key, scorer))
        if sample.fluent and len(sample.tokens) > STRETCH and not sample.stretches_checked:
            sample.fluent = None
        sample.case = Case(case.prompt, case.seed)
        run.samples.setdefault(key, []).append(sample)
    run.samples |= {old_key: left} if left else {}
    run.confirmations = [(prompts, renamed.get(setting, setting)) for prompts, setting in run.confirmations]

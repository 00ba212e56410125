"""Work on saved responses and runs, with no model: score, merge, compare, calibrate and export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace as changed
from pathlib import Path

from msgspec.structs import replace

from pytest_tir.core.control import Control
from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import Setup, Summary, differences, members, selection_of
from pytest_tir.core.text import counted
from pytest_tir.data.dataset import open_dataset, open_index
from pytest_tir.data.index import identify
from pytest_tir.gate.calibration import calibrate
from pytest_tir.gate.verdict import rows_of
from pytest_tir.report.progress import Progress
from pytest_tir.report.thresholds_file import thresholds_yaml
from pytest_tir.runner.baseline import refuse_other_images
from pytest_tir.runner.conclude import conclude
from pytest_tir.runner.criteria import load_criteria
from pytest_tir.runner.evaluate import Evaluator, Outcome, Plan
from pytest_tir.runner.pool import Pool
from pytest_tir.runner.preflight import connect_judge
from pytest_tir.runner.rescore import refuse_unscorable, rescored
from pytest_tir.runner.session import Session, add_to_step_summary, new_setup
from pytest_tir.store.folder import StoredRun, read_run
from pytest_tir.store.official import official_json, read_official


def score(source: Path, settings: Settings, progress: Progress, resume_command: Callable[[Path], str]) -> Summary:
    run = read_run(source) if source.is_dir() else None
    if run:
        setup = _continued(run.summary, settings)
        saved = {id: replace(result, judge_reply=None) for id, result in run.results.items()}
    else:
        saved = {result.id: result for result in read_official(source)}
        setup = _setup_of_file(source, list(saved.values()), settings)
    control = Control(progress.note)
    with closing(Session(settings, setup, load_criteria(settings, setup, Path.cwd()), control.stop)) as session:
        session.select(setup.selected, _image_bytes(saved))
        if any(id not in saved or result.response != saved[id].response for id, result in session.results.items()):
            raise UsageError(f"Can't resume {session.folder}: it holds other responses than {source}.")
        judge = connect_judge(settings, setup, control)
        session.begin()
        for id in saved.keys() - session.results.keys():
            # Every reply is in the folder before the judge is asked anything.
            session.record(Outcome(rescored(saved[id], settings.judge_mode), run.images_of(saved[id]) if run else {}))
        waiting = {id: r for id, r in session.results.items() if r.score is None and r.response is not None}
        evaluator = Evaluator(Plan(settings, None, judge, waiting), None, control)
        pool = Pool(waiting.values(), evaluator, session.record, settings.concurrency)
        try:
            for id in waiting:
                while not pool.wait_for(id, 0.2):
                    progress.show(session.results, len(saved))
        except KeyboardInterrupt:
            session.stop("interrupted", abort=True)
        pool.close(0.5)
        # The judge can't mend a sample that has no response.
        can_resume = any(result.score is None and result.response is not None for result in session.results.values())
        return session.finish(resume_command(session.folder) if can_resume else None, control.aborted)


def _continued(earlier: Setup, settings: Settings) -> Setup:
    setup = new_setup(settings, earlier.model, earlier.data, earlier.request)
    for name in ("served_model", "served_root", "endpoint", "missed_probe_word", "selected"):
        setattr(setup, name, getattr(earlier, name))
    if settings.model:
        setup.model = settings.model
    if settings.dataset:
        setup.data = open_dataset(settings.dataset).identity
        if setup.data.fingerprint != earlier.data.fingerprint:
            raise UsageError(f"--dataset is {setup.data.describe()}, but the run is on {earlier.data.describe()}.")
    return setup


def _setup_of_file(source: Path, results: list[Result], settings: Settings) -> Setup:
    refuse_unscorable(results)
    data = identify(results)
    if settings.dataset:
        samples = open_index(settings.dataset)[1]
        known = {identify([sample]).fingerprint for sample in samples}
        for result in results:
            if identify([result]).fingerprint not in known:
                raise UsageError(f"{source}: --dataset has no {result.name} with this prompt, answer and images.")
        data = identify(samples)
    setup = new_setup(settings, settings.model or source.stem, data, None)
    setup.selected = selection_of((result.task, result.id) for result in results)
    return setup


def _image_bytes(results: dict[int, Result]) -> dict[int, list[int]]:
    return {id: result.image_bytes for id, result in results.items()}


def _rescored(run: StoredRun) -> dict[int, Result]:
    strategy = run.summary.judge.strategy if run.summary.judge else None
    return {id: rescored(result, strategy) for id, result in run.results.items()}


def merge(folders: Sequence[Path], settings: Settings) -> Summary:
    runs = [read_run(folder) for folder in folders]
    first = runs[0].summary
    owners: dict[int, Path] = {}
    for run in runs:
        found = differences(first, run.summary)
        if len({shard and (shard.count, str(shard.whole)) for shard in (first.shard, run.summary.shard)}) > 1:
            found.append("they are not shards of one selection")
        if found:
            raise UsageError(f"Can't merge {runs[0].folder} and {run.folder}: {'; '.join(found)}.")
        for task, id in members(run.summary.selected):
            if id in owners:
                raise UsageError(f"Can't merge {owners[id]} and {run.folder}: both hold {task}-{id}.")
            owners[id] = run.folder
    setup = _continued(first, settings)
    setup.judge = first.judge
    setup.missed_probe_word = any(run.summary.missed_probe_word for run in runs)
    whole = first.shard.whole if first.shard else selection_of(m for run in runs for m in members(run.summary.selected))
    with closing(Session(settings, setup, load_criteria(settings, setup, Path.cwd()), lambda abort: None)) as session:
        session.select(whole, {id: sizes for run in runs for id, sizes in _image_bytes(run.results).items()})
        session.begin()
        for run in runs:
            for result in _rescored(run).values():
                session.record(Outcome(result, run.images_of(result)))
        if first.shard:
            present = {run.summary.shard.index for run in runs if run.summary.shard}
            if missing := [f"{i}/{first.shard.count}" for i in range(1, first.shard.count + 1) if i not in present]:
                session.stop(f"missing: shard {', '.join(missing)}", abort=False)
        session.stop("resume the unfinished shards, then merge again", abort=False)
        return session.finish(None)


def compare(baseline: Path, new: Path, settings: Settings) -> Summary:
    run = read_run(new)
    criteria = load_criteria(changed(settings, baseline=str(baseline)), run.summary, Path.cwd(), use_floors=False)
    criteria.refuse_if_unfit(run.summary.selected, _image_bytes(run.results))
    results = _rescored(run)
    for id, result in results.items():
        if result.score is None and run.results[id].score is not None:
            # Today's rules want a judge's reading that the run never needed, so the rules alone decide this pair.
            results[id] = replace(rescored(result, None), judge_reply=None)
    summary = conclude(run.summary, results, criteria)
    add_to_step_summary(summary)
    return summary


def _read_complete(folder: Path) -> StoredRun:
    run = read_run(folder)
    if run.unscored:
        raise UsageError(f"{folder} is incomplete: it has no score for {counted(run.unscored, 'sample')}.")
    return run


def calibrated_thresholds(folders: Sequence[Path]) -> str:
    runs = [_read_complete(folder) for folder in folders]
    first = runs[0].summary
    for run in runs:
        found = differences(first, run.summary, same_model=False)
        if run.summary.selected != first.selected:
            found.append("they hold different samples")
        if found:
            raise UsageError(f"Can't calibrate on both {runs[0].folder} and {run.folder}: {'; '.join(found)}.")
        refuse_other_images(str(run.folder), runs[0].results, _image_bytes(run.results))
    rows = rows_of(first.selected)
    if len(rows["overall"]) < sum(first.data.sizes.values()):
        # A part of the data weighs the subsets differently, so its overall says little about the whole's.
        del rows["overall"]
    scores = [
        {id: r.score if r.score is not None else r.rule_score or 0 for id, r in _rescored(run).items()} for run in runs
    ]
    return thresholds_yaml(calibrate(rows, scores), [run.summary for run in runs])


def export(folder: Path) -> str:
    """An incomplete run is refused: the official scripts would score its gaps as wrong, or leave them out."""
    return official_json(sorted(_read_complete(folder).results.values(), key=lambda result: result.id))

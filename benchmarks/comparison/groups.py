"""What each group compares, and how it is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.comparison import peer
from benchmarks.comparison.cohorts import CLASSIC, Cohorts
from benchmarks.comparison.tables import difference, estimate, finished, fold_mean, print_comparison, print_table
from napari_mvh.cli.printing import run
from napari_mvh.files import digest_of
from napari_mvh.models.registry import method_names
from napari_mvh.results.evaluation.comparison import Record, TaskFigures, mark_differences, resamples_for
from napari_mvh.results.evaluation.trials import read_trial
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.workers.choosing import pool_for
from napari_mvh.workers.jobs import JobDone, WorkerSettings
from napari_mvh.workflows.study.compare.request import Comparison, Target, plan_comparison
from napari_mvh.workflows.study.compare.running import compare, evaluation_of, plan_runs

# Within a table, all methods are trained alike. Their own training defaults are set aside.
PCAM_TRAINING = TrainingSettings(epochs=10, patience=3)
LUNG_TRAINING = TrainingSettings(epochs=8, patience=2)
CLASSIC_TRAINING = TrainingSettings(epochs=12, patience=4, learning_rate=2e-3)
SMOKE_TRAINING = TrainingSettings(epochs=1, batch_size=1, tile_steps=10)

# A lone layer is still learning at the common rate's end, so the poolings appear again with a rate of their own.
FAST_POOLINGS = ("mean:learning_rate=3e-3", "max:learning_rate=3e-3")
EVERY_METHOD = (*method_names(), *FAST_POOLINGS)
CLASSIC_METHODS = ("snuffy", "mvh-snuffy", "abmil", "gated-abmil", "mean", "max")
SNUFFY_TABLE_3 = {
    "snuffy": ("0.961 / 0.989", "0.789 / 0.985", "0.923 / 0.967"),
    "gated-abmil": ("0.831 / 0.837", "0.780 / 0.784", "0.789 / 0.844"),
    "mean": ("0.800 / 0.869", "0.710 / 0.855", "0.830 / 0.920"),
    "max": ("0.728 / 0.799", "0.676 / 0.756", "0.764 / 0.861"),
}
"""Accuracy / AUC on each of `CLASSIC`, as published (Jafarinia et al., 2024)."""

# On lung, because PatchCamelyon's slide AUC saturates; and with `mvh`, where every verdict rests on experts and head.
# Another seed of the reference shows how much of a difference is the luck of training.
MVH_ABLATIONS = {
    "modules": ("slide-vit", "slide-mowe", "slide-ghs", "mvh"),
    "seed": ("mvh", "mvh:seed=1"),
    "experts": ("mvh", "mvh:experts=8", "mvh:experts=8:top_k=4", "mvh:experts=16"),
    "curvature": ("mvh", "mvh:curvature=0.05", "mvh:curvature=0.2"),
    "fusion": ("mvh", "mvh:fusion=concatenate", "mvh:fusion=projection"),
    **{
        f"head on {name.partition(':')[0]}": (name, f"{name}:fusion=add")
        for name in (FAST_POOLINGS[0], "abmil", "clam-sb", "dsmil")
    },
}
# On PatchCamelyon, because most lung slides have fewer tiles than Snuffy's top set, which leaves none to draw.
SNUFFY_ABLATIONS = {
    "depth": ("snuffy", "snuffy:depth=2", "snuffy:depth=4"),
    "random tiles": ("snuffy", "snuffy:random_tiles=1", "snuffy:random_tiles=300"),
}


@dataclass(frozen=True)
class Bench:
    folder: Path
    workers: WorkerSettings
    smoke: bool

    @property
    def cohorts(self) -> Cohorts:
        return Cohorts(self.folder / "cohorts", self.smoke)

    def request(
        self, name: str, targets: Sequence[Target], entries: Sequence[str], training: TrainingSettings
    ) -> Comparison:
        """All groups share one store, so an entry that is in several tables is trained once."""
        values = (SMOKE_TRAINING if self.smoke else training).model_dump()
        request = plan_comparison(targets, entries, [], values, self.folder / name.replace(" ", "-"))
        return replace(request, store=self.folder / "trials")

    def compare(self, request: Comparison) -> Record:
        summary = run(compare(request, self.workers))
        print(f"## {request.out.name}\n")
        return summary


def pcam(bench: Bench) -> None:
    print_comparison(bench.compare(bench.request("pcam", [bench.cohorts.pcam()], EVERY_METHOD, PCAM_TRAINING)))


def lung(bench: Bench) -> None:
    print_comparison(bench.compare(bench.request("lung", [bench.cohorts.lung()], EVERY_METHOD, LUNG_TRAINING)))


def torchmil(bench: Bench) -> None:
    peer.install()
    request = bench.request("torchmil", [bench.cohorts.lung()], list(peer.MODELS), LUNG_TRAINING)
    pairs = []
    ((_, data, runs),) = run(plan_runs(request))
    for method, trials in ((own.entry.name, own.trials) for own in runs):
        jobs = {}
        for trial in trials:
            key = digest_of(trial.fold_key, peer.MODELS[method], trial.fit.settings.model_dump())
            jobs[bench.folder / "torchmil-trials" / f"{key}.npz"] = trial
        waiting = [(file, partial(peer.job, method, trial)) for file, trial in jobs.items() if read_trial(file) is None]
        for event in pool_for(bench.workers, "cpu").run(waiting):
            if isinstance(event, JobDone):
                event.result.save(event.key)
        pairs.append((method, trials, list(jobs)))
    complete, tasks = [entry["name"] for entry in finished(bench.compare(request)["tasks"][0])], []
    for method, trials, their_files in (pair for pair in pairs if pair[0] in complete):
        figures = TaskFigures(np.array([], int), resamples_for(len(pairs)))
        their_folds, our_folds = (
            [read_trial(file) for file in files] for files in (their_files, [t.file for t in trials])
        )
        theirs = figures.of_entry(evaluation_of(data, their_folds), their_folds, reference=True)
        ours = figures.of_entry(evaluation_of(data, our_folds), our_folds, reference=False)
        tasks.append({"name": method, "entries": [ours, theirs]})
    mark_differences(tasks)
    rows = [
        [
            f"`{task['name']}`",
            *(estimate(entry["measures"]["auc"]) for entry in task["entries"]),
            difference(task["entries"][0]),
            " / ".join(map(fold_mean, task["entries"])),
            " / ".join(f"{entry['training_cpu_seconds']:.0f}" for entry in task["entries"]),
        ]
        for task in tasks
    ]
    print_table(["Method", "Our AUC", "torchmil's", "Ours less theirs", "Mean of folds", "CPU s a fold"], rows)


def classic(bench: Bench) -> None:
    targets = [bench.cohorts.classic(name) for name in CLASSIC]
    summary = bench.compare(bench.request("classic", targets, CLASSIC_METHODS, CLASSIC_TRAINING))
    print_comparison(summary)
    rows = []
    for row, name in enumerate(CLASSIC_METHODS):
        rows.append([f"`{name}`"])
        for task, published in zip(summary["tasks"], SNUFFY_TABLE_3.get(name, ("",) * 3), strict=True):
            entry = task["entries"][row]
            done = entry["status"] == "complete"
            rows[-1] += [
                f"{entry['measures']['accuracy']['value']:.3f} / {fold_mean(entry)}" if done else "",
                published,
            ]
    print("Accuracy / AUC. As in Snuffy's Table 3, AUC is the mean of the folds'.\n")
    print_table(["Method", *(title for name in CLASSIC for title in (name, "Table 3"))], rows)


def mvh_ablations(bench: Bench) -> None:
    _ablate(bench, bench.cohorts.lung(), MVH_ABLATIONS, LUNG_TRAINING)


def snuffy_ablations(bench: Bench) -> None:
    _ablate(bench, bench.cohorts.pcam(), SNUFFY_ABLATIONS, PCAM_TRAINING)


def _ablate(bench: Bench, target: Target, ablations: Mapping[str, Sequence[str]], training: TrainingSettings) -> None:
    for name, entries in ablations.items():
        print_comparison(bench.compare(bench.request(f"ablation {name}", [target], entries, training)))


GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (pcam, lung, torchmil, classic, mvh_ablations, snuffy_ablations)
}

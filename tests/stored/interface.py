import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import napari_mvh
import napari_mvh.extending
import napari_mvh.nn
from napari_mvh.cli.app import app
from napari_mvh.encoders.catalogue.lookup import known_encoders
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.files import write_csv
from napari_mvh.models.card import read_card
from napari_mvh.models.registry import method_class, method_names
from napari_mvh.results.remarks import CaseNote, Remarks
from napari_mvh.training.settings import PRESETS, TrainingSettings

OF_ANALYSIS = (
    "status prediction probabilities uncertain warnings tiles_analysed tiles_total tiles_skipped estimate scores rois"
)


_SIGNED = "2026-01-02T03:04:05+01:00"
REMARKS = Remarks(
    conclusion="tumour",
    comment="près de la capsule",
    reviewer="reviewer",
    finished_at=_SIGNED,
    case="0042",
    node="A1",
    nodes=3,
    positive_nodes=2,
    case_note=CaseNote(case="0042", written_at=_SIGNED, conclusion="pN1", signed_by="reviewer", signed_at=_SIGNED),
)


def public_interface():
    """Each name, argument, flag and setting that a program may rely on, as a line of text."""
    lines = [f"encoder {name}" for name in known_encoders()] + [f"preset {name}" for name in PRESETS]
    lines += [f"setting {name}" for name in TrainingSettings.model_fields]
    lines += [f"method {method} {name}" for method in method_names() for name in method_class(method).model_fields]
    known = {*dir(napari_mvh.Analysis), *inspect.signature(napari_mvh.Analysis).parameters}
    lines += [f"Analysis.{name}" for name in OF_ANALYSIS.split() if name in known]
    for module in (napari_mvh, napari_mvh.nn):
        for name in module.__all__:
            lines.append(title := f"{module.__name__}.{name}")
            parameters = {} if name == "Analysis" else inspect.signature(getattr(module, name)).parameters
            for place, each in enumerate(parameters.values()):
                position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {place}"
                lines.append(f"{title} {each.name}{position}")
                lines += [f"{title} {each.name} is optional"] * (each.default is not each.empty)
    lines += [f"napari_mvh.extending.{name}" for name in napari_mvh.extending.__all__]
    for name, command in typer.main.get_command(app).commands.items():
        lines.append(f"command {name}")
        lines += [f"command {name} {flag}" for each in command.params for flag in (*each.opts, *each.secondary_opts)]
    return sorted(lines)


def shipped_digests():
    return {
        path.stem: read_card(path).digest for path in sorted(Path(napari_mvh.__file__).parent.glob("bundled/*.mvh"))
    }


def answer_of(release, model):
    analysis = napari_mvh.analyse(release / "phantom.tif", release / f"{model}.mvh", runtime="torch")
    place = [] if analysis.output.disc_place is None else analysis.output.disc_place.tolist()
    mean_score = float(analysis.score_map(analysis.card.classes[-1]).values.mean())
    return [*analysis.probabilities.values(), *analysis.estimate.values(), *place, mean_score]


def write_outcomes(folder, feature_file):
    """Forty variations of one bag, and a table of outcomes that follow them."""
    bag, rng, rows = read_bag(feature_file), np.random.default_rng(0), []
    for number, level in enumerate(rng.uniform(0, 3, 40).tolist()):
        features = bag.features * (0.85 + level / 10) + rng.normal(0, 0.01, bag.features.shape)
        write_bag(folder / "features" / f"s{number}.h5", replace(bag, features=features.astype(np.float32)))
        rows.append([f"s{number}", round(900 - 250 * level), int(number % 4 > 0), round(level, 2), 1 + int(level)])
    write_csv(folder / "outcomes.csv", ["slide", "days", "died", "size", "grade"], rows)
    return folder / "features", folder / "outcomes.csv"


def adapted_features(release, out):
    napari_mvh.embed(release / "phantom.tif", out, encoder=str(release / "lab.adapter"), runtime="torch", workers=0)
    return read_bag(out / "phantom.h5").features

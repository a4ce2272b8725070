import inspect
from pathlib import Path

import typer

import napari_mvh
import napari_mvh.extending
import napari_mvh.nn
from napari_mvh.cli.app import app
from napari_mvh.encoders.catalogue.lookup import known_encoders
from napari_mvh.features.feature_files import read_bag
from napari_mvh.models.card import read_card
from napari_mvh.models.registry import method_class, method_names
from napari_mvh.training.settings import PRESETS, TrainingSettings

OF_ANALYSIS = "status prediction probabilities uncertain warnings tiles_analysed tiles_total scores rois"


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


def adapted_features(release, out):
    napari_mvh.embed(release / "phantom.tif", out, encoder=str(release / "lab.adapter"), runtime="torch", workers=0)
    return read_bag(out / "phantom.h5").features

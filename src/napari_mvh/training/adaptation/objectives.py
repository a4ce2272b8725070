"""Builds the objective that the settings name."""

from pathlib import Path

from napari_mvh.encoders.adapters.adapter_file import Tuning
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.training.adaptation.dino import Dino
from napari_mvh.training.adaptation.mae import Mae
from napari_mvh.training.adaptation.objective import Objective, open_for_tuning
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.adaptation.simclr import SimClr


def prepare_objective(network: TileNetwork, settings: AdaptationSettings, tuning: Tuning, folder: Path) -> Objective:
    open_for_tuning(network, tuning, int(settings.or_default("bottleneck")), settings.or_default("scale"))
    if settings.objective == "mae":
        return Mae(network, settings, tuning, folder)
    return (Dino if settings.objective == "dino" else SimClr)(network, settings)

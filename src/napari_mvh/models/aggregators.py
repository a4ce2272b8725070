"""Which aggregator belongs to which settings."""

from collections.abc import Callable
from typing import Any

from napari_mvh.models.baselines import settings as baselines
from napari_mvh.models.interface import Aggregator, Sizes
from napari_mvh.models.methods.abmil import Abmil
from napari_mvh.models.methods.clam import Clam
from napari_mvh.models.methods.dgmil import Dgmil
from napari_mvh.models.methods.dsmil import Dsmil
from napari_mvh.models.methods.dtfd import Dtfd
from napari_mvh.models.methods.hipt import Hipt
from napari_mvh.models.methods.kat import Kat
from napari_mvh.models.methods.longnet import Longnet
from napari_mvh.models.methods.mambamil import Mambamil
from napari_mvh.models.methods.mvh import Mvh
from napari_mvh.models.methods.mvh_snuffy import MvhSnuffy
from napari_mvh.models.methods.pooling import MaxPooling, MeanPooling
from napari_mvh.models.methods.s4mil import S4mil
from napari_mvh.models.methods.snuffy import Snuffy
from napari_mvh.models.methods.transmil import Transmil
from napari_mvh.models.settings import MethodSettings, MvhSnuffySettings, SnuffySettings, VitSettings

_AGGREGATORS: dict[type[MethodSettings], Callable[[Any, Sizes], Aggregator]] = {
    MvhSnuffySettings: MvhSnuffy,
    VitSettings: Mvh,
    SnuffySettings: Snuffy,
    baselines.MeanSettings: MeanPooling,
    baselines.MaxSettings: MaxPooling,
    baselines.IlseSettings: Abmil,
    baselines.ClamSettings: Clam,
    baselines.DsmilSettings: Dsmil,
    baselines.TransmilSettings: Transmil,
    baselines.DtfdSettings: Dtfd,
    baselines.DilatedSettings: Longnet,
    baselines.S4milSettings: S4mil,
    baselines.MambamilSettings: Mambamil,
    baselines.DgmilSettings: Dgmil,
    baselines.KatSettings: Kat,
    baselines.HiptSettings: Hipt,
}


def build_aggregator(settings: MethodSettings, sizes: Sizes) -> Aggregator:
    for kind, aggregator in _AGGREGATORS.items():
        if isinstance(settings, kind):
            return aggregator(settings, sizes)
    raise TypeError(f"No aggregator is registered for {type(settings).__name__}.")

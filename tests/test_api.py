"""The Python functions' keywords."""

import inspect
import re

import pytest

import napari_mvh
from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.cohorts.outline_classes import OutlineSettings
from napari_mvh.cohorts.targets import OutcomeSettings
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.features.placement import ImportSettings
from napari_mvh.results.settings import AnalysisSettings, EmbeddingSettings
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.settings import RecalibrationSettings, RunSettings, StudySettings, TrainingSettings
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare.request import ComparisonSettings

TAKES = {
    "analyse": [AnalysisSettings, ImportSettings],
    "analyse_many": [AnalysisSettings, ImportSettings, WorkerSettings],
    "embed": [EncoderSettings, EmbeddingSettings, WorkerSettings],
    "adapt": [EncoderSettings, AdaptationSettings, EmbeddingSettings, TableSettings],
    "train": [StudySettings, RunSettings, TrainingSettings],
    "recalibrate": [RecalibrationSettings],
    "compare": [ComparisonSettings, TrainingSettings, WorkerSettings],
    "evaluate": [OutcomeSettings, OutlineSettings],
}


@pytest.mark.parametrize("name", TAKES)
def test_every_setting_is_a_keyword_with_its_default_and_its_help(name):
    function = getattr(napari_mvh, name)
    parameters, text = inspect.signature(function).parameters, " ".join(function.__doc__.split())
    assert re.findall(r"^ {4}\**(\w+): \S", inspect.getdoc(function), re.MULTILINE) == list(parameters)
    for kind in TAKES[name]:
        for setting, field in kind.model_fields.items():
            if (name, setting) not in {("train", "target"), ("compare", "target")}:
                assert parameters[setting].default == field.default
                assert f"{setting}: {kind.help_for(setting)}" in text


def test_a_misspelt_keyword_is_named(tmp_path):
    with pytest.raises(napari_mvh.MvhError, match="treshold: no such setting"):
        napari_mvh.analyse(tmp_path / "a.svs", treshold=None)


def test_a_console_completes_names_that_are_not_loaded_yet():
    assert set(napari_mvh.__all__) <= set(dir(napari_mvh))

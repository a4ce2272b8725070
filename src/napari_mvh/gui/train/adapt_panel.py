"""The panel that adapts an encoder to a lab's own slides. The Train panel then lists the adapted encoder."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QLineEdit

from napari_mvh.cohorts.labels import TableSettings, column_titles
from napari_mvh.encoders.adapters.adapter_file import adapters_folder
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.errors import MvhError, SettingsError
from napari_mvh.features.adapters import ADAPTER_SUFFIX
from napari_mvh.files import file_name
from napari_mvh.gui.background.job_view import JobView
from napari_mvh.gui.train.cohort_form import TABLE_FILES, chosen_path
from napari_mvh.gui.train.curves_view import CurvesView
from napari_mvh.gui.widgets.basic import Panel, SettingsForm, Text, button, choice, labelled, pixel_size_box
from napari_mvh.gui.widgets.encoder_form import EncoderForm
from napari_mvh.progress import Event, Notice
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.adaptation.settings import AdaptationSettings, LossCurve
from napari_mvh.workflows.adapt.adaptation_inputs import Adaptation
from napari_mvh.workflows.panel_jobs import adapt_encoder

_ABOUT = "Teaches an encoder your stain and scanner from a few tiles of each slide. It needs no diagnoses."
_OBJECTIVES = {"dino": "DINO", "mae": "MAE (needs an MAE encoder)", "simclr": "SimCLR"}
_TUNINGS = {None: "automatic", "adapter": "small adapters", "full": "all weights", "scratch": "all, from scratch"}


class AdaptPanel(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.slides = FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY)
        self.table = FileEdit(filter=TABLE_FILES)
        self.table.line_edit.native.setPlaceholderText("optional: keeps test slides out")
        self.split = choice()
        self.objective = choice()
        self.tuning = choice()
        self.split.setToolTip("The table's column of train, val and test. Only train is sampled.")
        for box, entries in ((self.objective, _OBJECTIVES), (self.tuning, _TUNINGS)):
            for value, text in entries.items():
                box.addItem(text, value)
        self.mpp_box = pixel_size_box("as each slide states")
        self.name = QLineEdit("my-lab")
        self.inputs = labelled(
            {
                "Slides or tiles": self.slides.native,
                "Table": self.table.native,
                "Split column": self.split,
                "Pixel size (µm)": self.mpp_box,
                "Adapter name": self.name,
            }
        )
        self.encoder = EncoderForm(with_adapters=False)
        self.schedule = SettingsForm("Training", AdaptationSettings, ("epochs", "batch_size", "tiles_per_slide"))
        self.schedule.addWidget(labelled({"Objective": self.objective, "Trains": self.tuning}))
        self.adapt_button = button("Adapt", self._ask_then_adapt)
        self.job = JobView()
        self.curves = CurvesView()
        self.outcome = Text()
        self.notes = Text(style="warning")
        self.fill(
            *(Text(_ABOUT, "quiet"), self.inputs, self.encoder, self.schedule, self.adapt_button),
            *(self.encoder.prompt, self.job, self.curves, self.outcome, self.notes),
        )
        self.table.changed.connect(self._offer_columns)
        self.objective.currentIndexChanged.connect(self._on_objective)
        self.job.busy_changed.connect(self._on_busy)
        self.job.reported.connect(self._on_event)
        self.job.failed.connect(self.encoder.prompt.after_failure)
        self._on_objective()

    def _offer_columns(self) -> None:
        self.split.clear()
        if (table := chosen_path(self.table)) is not None:
            with suppress(MvhError):  # The name may be half typed. Adapt reports a table that stays unreadable.
                self.split.addItems(column_titles(table))
        self.split.setCurrentIndex(self.split.findText("split"))

    def _on_objective(self) -> None:
        usual = AdaptationSettings(objective=self.objective.currentData())
        self.schedule.fields["tiles_per_slide"].value = usual.or_default("tiles_per_slide")

    def _on_busy(self, busy: bool) -> None:
        for widget in (self.inputs, self.encoder, self.schedule, self.adapt_button):
            widget.setEnabled(not busy)
        self.encoder.choice.describe()

    def _ask_then_adapt(self) -> None:
        slides = chosen_path(self.slides)
        table = chosen_path(self.table)
        out = adapters_folder() / f"{file_name(self.name.text(), 'my-lab')}{ADAPTER_SUFFIX}"
        try:
            if slides is None:
                raise SettingsError("Choose a folder of slides or of tiles.")
            if table is not None and column_titles(table) and not self.split.currentText():
                raise SettingsError("Choose the table's column of train, val and test.")
            columns = TableSettings(split=self.split.currentText() or None)
            chosen = {"objective": self.objective.currentData(), "tuning": self.tuning.currentData()}
            settings = AdaptationSettings(**chosen, **self.schedule.values())

            def start(encoder: EncoderSettings, embedding: EmbeddingSettings) -> None:
                self._start(Adaptation([slides], out, encoder, settings, embedding, table, columns))

            self.encoder.when_ready(self.mpp_box.value() or None, start)
        except MvhError as error:
            self.job.error.say(str(error))

    def _start(self, request: Adaptation) -> None:
        self.curves.clear()
        self.outcome.say("")
        self.notes.say("")
        self.job.start_in_child(partial(adapt_encoder, request), lambda losses: self._on_done(request.out, losses))

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.notes.add_line(event.text)
        elif isinstance(event, LossCurve):
            self.curves.present_steps(event)

    def _on_done(self, adapter: Path, losses: list[float]) -> None:
        self.curves.present_steps(LossCurve(losses, len(losses)), at_once=True)
        self.outcome.say(
            f"'{adapter.name}' is now among the encoders under Train a model. A lower loss does not prove better "
            f"features: train with and without it, and compare. It is kept in {adapter.parent}."
        )

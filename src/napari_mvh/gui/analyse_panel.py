"""Open a slide, pick a model, Analyse."""

from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QMessageBox

from napari_mvh.errors import MvhError
from napari_mvh.gui.download_prompt import DownloadPrompt
from napari_mvh.gui.findings_view import FindingsView
from napari_mvh.gui.job import Job
from napari_mvh.gui.maps_view import MapsView
from napari_mvh.gui.model_picker import ModelPicker
from napari_mvh.gui.slide_picker import SlidePicker
from napari_mvh.gui.verdict_view import VerdictView
from napari_mvh.gui.widgets import Panel, SettingsForm, button
from napari_mvh.progress import Progress, Task
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.workflows.samples import PHANTOM_NAME

_FORM_FIELDS = ("min_tissue_share", "min_std", "remove_ink", "max_rois", "precision")


def _analyse(slide: Path, model: Path, settings: AnalysisSettings, *, provisional: bool) -> Task[Analysis]:
    yield Progress("Loading the model")
    from napari_mvh.workflows.analyse import analyse, load_model

    return (yield from analyse(slide, load_model(model, settings), settings, provisional=provisional))


class AnalysePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.analysis: Analysis | None = None
        self.slides, self.models = SlidePicker(napari_viewer, self._may_drop_edits), ModelPicker()
        self.form = SettingsForm("Settings", AnalysisSettings, _FORM_FIELDS)
        self.analyse_button = button("Analyse", self._ask_then_analyse)
        self.prompt, self.job, self.verdict = DownloadPrompt(), Job(), VerdictView()
        self.maps, self.findings = MapsView(napari_viewer), FindingsView(napari_viewer)
        self.fill(
            *(self.slides, self.models, self.analyse_button, self.prompt, self.job),
            *(self.verdict, self.maps, self.findings, self.form),
        )
        self.slides.slide_changed.connect(self._on_slide)
        self.slides.pixel_size_changed.connect(self._withdraw)
        self.models.changed.connect(self._on_model)
        self.job.busy_changed.connect(self._update_buttons)
        self.job.progressed.connect(self._on_progress)
        self.job.failed.connect(self.prompt.forget_folder)
        self.maps.grad_cam_wanted.connect(self._add_grad_cam)
        self.slides.follow_layers()
        self._update_buttons()

    def _update_buttons(self) -> None:
        ready = self.slides.layer is not None and self.models.card is not None
        self.analyse_button.setEnabled(ready and not self.job.busy)
        self.models.lock(self.job.busy)

    def _may_drop_edits(self) -> bool:
        if not self.findings.rois.unsaved or self.findings.rois.layer is None:
            return True
        question = "Your changes to the ROIs have not been exported. Open another slide and discard them?"
        if QMessageBox.question(self, "Discard changes?", question) != QMessageBox.StandardButton.Yes:
            return False
        self.findings.rois.unsaved = False
        return True

    def _on_slide(self) -> None:
        self.findings.rois.set_aside_edits()
        self._withdraw(keep_edits=False)
        if self.slides.frame is not None and self.slides.frame.path.stem == PHANTOM_NAME:
            self.models.names.setCurrentText("phantom")

    def _on_model(self) -> None:
        # The model's purpose and validation stand above the verdict, so they must be those of its own model.
        if self.analysis is not None and self.analysis.card != self.models.card:
            self._withdraw()
        self.prompt.hide()
        self._update_buttons()

    def _withdraw(self, *, keep_edits: bool = True) -> None:
        self.job.cancel()
        self.job.status.say("")
        self.job.error.say("")
        self.analysis = None
        self.prompt.hide()
        self.verdict.hide()
        self.maps.withdraw()
        self.findings.withdraw(keep_edits=keep_edits)
        self._update_buttons()

    def _ask_then_analyse(self) -> None:
        card, frame = self.models.card, self.slides.frame
        if card is None or frame is None:
            return
        if frame.pixel_um is None:
            self.job.error.say("Enter the slide's pixel size first.")
            self.slides.mpp_box.setFocus()
            return
        try:
            if card.identity is None:
                self._start(None)
            else:
                self.prompt.ensure(card.identity.encoder, self._start)
        except MvhError as error:
            self.job.error.say(str(error))

    def _start(self, encoder_folder: Path | None) -> None:
        assert self.slides.frame is not None
        slide, model = self.slides.frame.path, self.models.path
        settings = AnalysisSettings(mpp=self.slides.mpp_override, encoder_folder=encoder_folder, **self.form.values())
        self._withdraw()
        self.job.start(lambda: _analyse(slide, model, settings, provisional=True), self._present)

    def _add_grad_cam(self) -> None:
        assert self.analysis is not None
        slide, model = self.analysis.source, self.models.path
        settings = self.analysis.settings.model_copy(update={"grad_cam": True})
        self.job.start(lambda: _analyse(slide, model, settings, provisional=False), self._on_grad_cam)

    def _on_grad_cam(self, explained: Analysis) -> None:
        assert self.analysis is not None and self.slides.frame is not None
        self.analysis = replace(self.analysis, grad_cam=explained.grad_cam)
        self.maps.present(self.analysis, self.slides.frame)

    def _on_progress(self, progress: Progress) -> None:
        frame, camera = self.slides.frame, self._viewer.scene.camera
        if self.job.control is not None and frame is not None:
            reach = np.array(self._viewer.canvas.size) / camera.zoom / 2
            left, top, right, bottom = frame.to_slide(camera.center[-2:] + np.array([-reach, reach])).ravel().tolist()
            self.job.control.viewport = (left, top, right, bottom)
        if isinstance(progress.partial, Analysis):
            self._present(progress.partial)

    def _present(self, analysis: Analysis) -> None:
        assert self.slides.frame is not None
        self.analysis = analysis
        self.verdict.present(analysis)
        self.maps.present(analysis, self.slides.frame)
        # Redrawing the ROIs would break off an outline that the user is in the middle of.
        if analysis.output is not None and not (analysis.status == "partial" and self.findings.rois.being_edited):
            self.findings.present(analysis, self.slides.frame)

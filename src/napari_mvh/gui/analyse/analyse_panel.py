"""The panel in which a slide is opened, analysed and reviewed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QEvent
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QFileDialog, QTabWidget, QWidget

from napari_mvh.errors import MvhError
from napari_mvh.gui.analyse.findings_view import FindingsView
from napari_mvh.gui.analyse.maps_view import MapsView
from napari_mvh.gui.analyse.runner import Runner
from napari_mvh.gui.analyse.slide_picker import SlidePicker
from napari_mvh.gui.analyse.teach_view import TeachView
from napari_mvh.gui.analyse.verdict_view import VerdictView
from napari_mvh.gui.analyse.view_bar import ViewBar
from napari_mvh.gui.analyse.why_view import WhyView
from napari_mvh.gui.analyse.worklist_view import WorklistView
from napari_mvh.gui.layers.maps import Maps
from napari_mvh.gui.layers.tissue_brush import TissueBrush
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import SLIDE_KEY
from napari_mvh.gui.widgets.basic import Panel, Text, button, row, scrolling, settings_fields, stack, values_of
from napari_mvh.gui.widgets.legends import Legends
from napari_mvh.gui.widgets.model_picker import ModelPicker
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, slide_of
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.discovery import is_one_slide
from napari_mvh.slides.files.identity import content_key, is_same_slide
from napari_mvh.suffixes import ANNOTATION_SUFFIXES
from napari_mvh.workflows.analysis.workbench import Workbench
from napari_mvh.workflows.analysis.worklist import Entry, is_results_folder
from napari_mvh.workflows.samples import PHANTOM_NAME

_FORM_FIELDS = ("min_tissue_share", "min_std", "remove_ink", "max_rois", "precision")
_KEYS_HELP = (
    "N, Shift+N: next and previous ROI\nY, W: accept, reject as wrong\nC: next class\nH: hide overlays\n"
    "Ctrl+Z, Ctrl+Shift+Z: undo, redo\nPage Down, Page Up: next and previous slide"
)


class AnalysePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer = napari_viewer
        self.current = current = CurrentSlide(self)
        self.slides = SlidePicker(viewer)
        self.models = ModelPicker()
        self.form = settings_fields(AnalysisSettings, _FORM_FIELDS)
        self.runner = runner = Runner(current, self.models, lambda: values_of(self.form))
        self.job = runner.job
        self.prompt = runner.prompt
        self.verdict = VerdictView()
        layers = Maps(viewer)
        self.legends = Legends()
        self.findings = FindingsView(viewer, current)
        self.maps = MapsView(layers, self.legends, current, TissueBrush(viewer, current))
        self.why = WhyView(viewer, current, runner)
        self.teach = TeachView(viewer, current, runner, layers, self.legends, self.findings.draw)
        self.worklist = WorklistView(current, runner, self.models)
        self.view_bar = ViewBar(viewer, current)
        self.analyse_button = button("Analyse", runner.analyse)
        self.folder_button = button("Open folder…", self._choose_folder, "A folder of slides, or of results")
        self.previous_button = button(
            "‹ Slide", partial(self.worklist.step, -1), "Previous slide of the folder (Page Up)"
        )
        self.next_button = button("Slide ›", partial(self.worklist.step, 1), "Next slide of the folder (Page Down)")
        self._lay_out()
        self._connect()
        self._bind_keys()
        self.slides.follow_layers()
        self._refresh()

    @property
    def analysis(self) -> Analysis | None:
        return self.current.analysis

    def _lay_out(self) -> None:
        self.tabs = QTabWidget()
        settings = QWidget()
        stack(settings, self.form.native, self.findings.exchange.qupath_crops, Text(_KEYS_HELP, "quiet")).addStretch(1)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 7px; } QTabWidget::pane { padding-top: 4px; }")
        self.tabs.addTab(self.findings, "Findings")
        for title, page in {"Maps": self.maps, "Why?": self.why, "Teach": self.teach}.items():
            self.tabs.addTab(scrolling(page), title)
        self.tabs.addTab(self.worklist, "Slides")
        self.tabs.addTab(scrolling(settings), "Settings")
        opening = row(self.slides.open_button, self.folder_button, self.previous_button, self.next_button)
        choosing = row(self.models.names, self.models.add_button, self.analyse_button, stretch=0)
        self.fill(
            *(opening, self.slides, choosing, self.models, self.prompt, self.job, self.verdict),
            *(self.tabs, self.legends, self.view_bar),
            growing=self.tabs,
        )
        self.setAcceptDrops(True)

    def _connect(self) -> None:
        self.slides.slide_changed.connect(self._on_slide)
        self.slides.pixel_size_changed.connect(self._on_pixel_size)
        self.runner.pixel_size_wanted.connect(self.slides.mpp_box.setFocus)
        self.models.changed.connect(self.prompt.hide)
        self.models.changed.connect(self._refresh)
        self.job.busy_changed.connect(self._refresh)
        self.job.progressed.connect(lambda _: self._tell_viewport())
        self.maps.grad_cam_wanted.connect(lambda: self.runner.ask(Workbench.add_grad_cam, self.runner.show_result))
        self.current.opened.connect(self._on_slide_opened)
        self.current.analysis_changed.connect(self._refresh)
        self.current.trouble.connect(self.job.error.say)
        self.worklist.listed.connect(self._refresh)
        self.worklist.chosen.connect(lambda entry: self.open(entry.results or entry.slide))
        self.worklist.analysed.connect(self._on_analysed_in_worklist)

    def _bind_keys(self) -> None:
        """Bind the review's keys, which are letters that napari's tools for shapes and labels leave free."""
        actions: dict[str, Callable[[], object]] = {
            "N": partial(self.findings.step, 1),
            "Shift+N": partial(self.findings.step, -1),
            "Y": partial(self.findings.set_state, "accepted"),
            "W": partial(self.findings.set_state, "rejected"),
            "C": self.findings.next_class,
            "H": self.view_bar.hide_button.click,
            "Ctrl+Z": partial(self._undo, redo=False),
            "Ctrl+Shift+Z": partial(self._undo, redo=True),
            "PgDown": partial(self.worklist.step, 1),
            "PgUp": partial(self.worklist.step, -1),
        }
        for keys, action in actions.items():
            shortcut = QShortcut(QKeySequence(keys), self)
            shortcut.setAutoRepeat(False)  # a key that is held down must not accept every ROI unseen
            shortcut.activated.connect(action)

    def _undo(self, *, redo: bool) -> None:
        active = self._viewer.layers.selection.active
        if self.maps.brush.in_use:
            self.maps.brush.undo(redo=redo)
            return
        # The key is napari's own for a user's labels layer.
        target = active if isinstance(active, napari.layers.Labels) and active.mode != "pan_zoom" else self.current
        target.redo() if redo else target.undo()

    def open(self, path: Path) -> None:
        """Open a slide, annotations for the open slide, a slide's results, or a folder of slides or of results."""
        if path.suffix.lower() in ANNOTATION_SUFFIXES and not path.is_dir():
            if self.current.frame is None:
                self.slides.error.say(f"Open the slide first, then its annotations ({path.name}).")
                return
            self.tabs.setCurrentWidget(self.findings)
            self.findings.exchange.import_annotations(path)
        elif is_results_folder(path):
            self._open_results(path)
        elif path.is_dir() and not is_one_slide(path):
            self.tabs.setCurrentWidget(self.worklist)
            self.worklist.open(path)
        else:
            self.slides.open(path)

    def _open_results(self, folder: Path) -> None:
        try:
            slide, key = slide_of(folder / SNAPSHOT_FILE)
            if not slide.exists():
                name, _ = QFileDialog.getOpenFileName(self, f"Where is {slide.name} now?")
                if not name:
                    return
                slide = Path(name)
            if key and not is_same_slide(key, content_key(slide)):
                raise MvhError(f"is not the slide that the results in {folder} were made from.", slide)
            self.current.wait_until_saved()
            notice = WindowStore.adopt(content_key(slide), folder) if key else ""
        except MvhError as error:
            self.slides.error.say(str(error))
            return
        self.slides.open(slide)
        if notice:
            self.slides.error.say(notice)

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of slides or results"):
            self.open(Path(name))

    def changeEvent(self, event: Any) -> None:
        """Tidy up when the panel is closed.

        napari closes a panel by orphaning it. Its layers must go too, since nothing would save changes to them.
        """
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.worklist.job.release()
            self.job.release()
            self.slides.stop_following()
            self.current.open(None, None)

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: Any) -> None:
        event.accept()

    def dropEvent(self, event: Any) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.open(Path(url.toLocalFile()))
        event.accept()

    def _on_slide(self) -> None:
        layer = self.slides.layer
        self.current.open(None if layer is None else layer.metadata[SLIDE_KEY], self.slides.frame)

    def _on_slide_opened(self) -> None:
        if (frame := self.current.frame) is not None:
            self.slides.set_frame(frame)
            self.tabs.setCurrentWidget(self.findings)
            if frame.path.stem == PHANTOM_NAME:
                self.models.names.setCurrentText("phantom")

    def _on_pixel_size(self) -> None:
        self.runner.reset()
        self.teach.stop_similar()
        self.current.frame = self.slides.frame
        self.current.show(None)
        self.current.set(mpp=self.slides.mpp_override)

    def _on_analysed_in_worklist(self, entry: Entry) -> None:
        if self.current.frame is not None and entry.slide == self.current.frame.path and not self.job.busy:
            self.current.show_stored()

    def _refresh(self) -> None:
        analysis = self.current.analysis
        card = self.models.card
        self.verdict.present(analysis)
        self.models.setVisible(analysis is None or analysis.card != card)  # otherwise the verdict says the same
        self.models.lock(self.job.busy)
        self.analyse_button.setEnabled(self.current.frame is not None and card is not None and not self.job.busy)
        for stepper in (self.previous_button, self.next_button):
            stepper.setEnabled(bool(self.worklist.entries))

    def _tell_viewport(self) -> None:
        if self.job.control is not None and self.current.frame is not None:
            self.job.control.viewport = self.current.frame.in_view(self._viewer)

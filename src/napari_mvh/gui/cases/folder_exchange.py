"""Exporting a folder's table of areas, exporting ROIs for QuPath, and importing the edits made there."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton

from napari_mvh.gui.analyse.exchange import ask_to_reject_missing, describe_returns
from napari_mvh.gui.background.job_view import JobView
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.asking import where_to_save
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.area_table import write_area_table
from napari_mvh.workflows.worklist.entry import replacing_rois
from napari_mvh.workflows.worklist.exchange import Returns, export_rois, read_returns


class FolderExchange(QObject):
    """The list's Export menu. `WorklistView` places its `menu_button` and `job`."""

    def __init__(self, worklist: Worklist, qupath_crops: Callable[[], bool]) -> None:
        super().__init__(worklist)
        self._worklist = worklist
        self._qupath_crops = qupath_crops
        self.job = JobView(when_cancelled="Cancelled.")
        self.menu_button = QPushButton("Export")
        self.menu = QMenu(self.menu_button)
        self.menu.addAction("Table of areas…", self._export_areas)
        self.menu.addSeparator()
        self._case_action = self.menu.addAction(
            "Export the open case for QuPath…", partial(self._export, whole_folder=False)
        )
        self.menu.addAction("Export every slide for QuPath…", partial(self._export, whole_folder=True))
        self.menu.addAction("Import edits from QuPath…", self._import)
        self.menu_button.setMenu(self.menu)
        self.menu.aboutToShow.connect(self._enable)
        worklist.listed.connect(self.job.cancel)

    def _enable(self) -> None:
        if self._case_action is not None:
            self._case_action.setEnabled(self._worklist.open_case is not None)

    def _export(self, *, whole_folder: bool) -> None:
        worklist = self._worklist
        case = worklist.open_case
        entries = list(worklist.entries.values()) if whole_folder or case is None else worklist.entries_of(case)
        if folder := QFileDialog.getExistingDirectory(self.job, "Folder for the ROIs"):
            job = partial(
                export_rois, entries, worklist.on_screen, Path(folder), from_scanned_area=self._qupath_crops()
            )
            worklist.when_settled(lambda: self.job.start(job, self.job.status.say))

    def _export_areas(self) -> None:
        worklist = self._worklist
        if path := where_to_save(self.job, "Table of areas", "areas", ".csv"):
            job = partial(write_area_table, list(worklist.entries.values()), worklist.on_screen, path)
            worklist.when_settled(lambda: self.job.start(job, self.job.status.say))

    def _import(self) -> None:
        worklist = self._worklist
        if folder := QFileDialog.getExistingDirectory(self.job, "Folder with a GeoJSON file for each slide"):
            job = partial(read_returns, list(worklist.entries.values()), worklist.on_screen, Path(folder))
            job = partial(job, from_scanned_area=self._qupath_crops())
            worklist.when_settled(lambda: self.job.start(job, self._apply_import))

    def _apply_import(self, returns: Returns) -> None:
        found = returns.by_slide
        summary = describe_returns(list(found.values()))
        if ask_to_reject_missing(self.job, {name: len(each.missing) for name, each in found.items()}):
            found = {name: each.rejecting_the_missing() for name, each in found.items()}
        self._worklist.edit({name: replacing_rois(r.removed, r.added) for name, r in found.items() if r.added})
        self.job.status.say(f"Read the files of {counted(len(found), 'slide')}. {summary}")
        self.job.error.say("\n".join(returns.notes))

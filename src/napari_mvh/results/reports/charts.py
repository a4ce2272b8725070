"""A chart is a figure with the numbers that it shows. It goes into a page, and into SVG and CSV files for a paper."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_mvh.files import remove, write_csv, write_text
from napari_mvh.regions.roi import palette_colour
from napari_mvh.results.reports.pages import data_url

FOLDER = "figures"
_MARK = "napari-mvh"
_CONTROL_CHARACTERS = re.compile("[\0-\t\v-\x1f\ud800-\udfff\ufffe\uffff]")


def colour(index: int) -> tuple[float, float, float]:
    red, green, blue = palette_colour(index)
    return red / 255, green / 255, blue / 255


def plain(text: str) -> str:
    """Escape a user's text for a label.

    Matplotlib reads $...$ as a formula, and hides legend entries that start with an underscore.
    """
    return " " + _CONTROL_CHARACTERS.sub(" ", text).replace("$", r"\$")


def new_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    url: str


def chart_files(out: Path) -> list[Path]:
    """List the SVG and CSV files of the charts that we wrote into `out`, and none of the user's."""
    drawings = [file for file in (out / FOLDER).glob("*.svg") if file.is_file()]
    ours = [file for file in drawings if _MARK.encode() in file.read_bytes()[:2000]]
    return [*ours, *(file.with_suffix(".csv") for file in ours)]


def write_charts(out: Path, charts: Iterable[Chart]) -> list[Picture]:
    """Write each chart as SVG and CSV in place of an earlier run's, and return the pictures for a page."""
    folder = out / FOLDER
    for file in chart_files(out):
        remove(file)
    pictures = []
    for chart in charts:
        drawing, pixels = io.StringIO(), io.BytesIO()
        # Text stays text, so that it can be edited for a journal.
        with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": _MARK}):
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text still shows such a name.
            chart.figure.savefig(pixels, format="png", dpi=150, pil_kwargs={"compress_level": 3})
            chart.figure.set_layout_engine(None)  # Saving the PNG has laid the figure out already.
            chart.figure.savefig(drawing, format="svg", metadata={"Creator": _MARK, "Date": None})
        write_text(folder / f"{chart.name}.svg", drawing.getvalue())
        write_csv(folder / f"{chart.name}.csv", chart.header, chart.rows)
        pictures.append(Picture(chart.name, chart.caption, data_url(pixels.getvalue(), "png")))
    return pictures

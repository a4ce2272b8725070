"""An analysis's finest scores as an OME-TIFF."""

from pathlib import Path

import numpy as np
import tifffile

from napari_mvh.errors import StorageError
from napari_mvh.files import replacing
from napari_mvh.regions.formats.reading import plain_text
from napari_mvh.results.analysis import Analysis

HEATMAP_FILE = "heatmap.ome.tif"


def write_heatmap(path: Path, analysis: Analysis) -> None:
    """Write the finest scores.

    Each class has a channel that starts at the slide's corner. It is 0 off the tissue, and NaN where not analysed.
    """
    layout = analysis.layout
    card = analysis.card
    if layout is None or layout.pixel_um is None or layout.slide_size is None:
        raise StorageError("cannot be written without the slide's size and pixel size. Analyse again with them.", path)
    channels, cell_sizes = zip(*map(analysis.score_map, card.classes), strict=True)
    columns, rows = np.ceil(np.divide(layout.slide_size, cell_sizes[0])).astype(int)
    width_um, height_um = np.multiply(cell_sizes[0], layout.pixel_um).tolist()
    metadata = {"axes": "CYX", "PhysicalSizeX": width_um, "PhysicalSizeY": height_um}
    metadata["Channel"] = {"Name": [plain_text(analysis.roi_class(name)) for name in card.classes]}
    with replacing(path) as temporary:
        tifffile.imwrite(
            temporary,
            np.stack(channels)[:, :rows, :columns],
            ome=True,
            photometric="minisblack",
            compression="zlib",
            resolution=(1e4 / width_um, 1e4 / height_um),
            resolutionunit="CENTIMETER",
            metadata=metadata,
        )

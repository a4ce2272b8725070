"""Fuzz one of our parsers with atheris. Anything but a result, or a refusal that names the file, is a fault.

Usage: python -m scripts.fuzz PARSER SECONDS FOLDER. Each kind of fault leaves an input and a traceback in FOLDER.
"""

import io
import json
import sys
import traceback
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import atheris
import numpy as np
import openpyxl
import shapely
import tifffile

with atheris.instrument_imports(include=["napari_mvh"]):
    from napari_mvh.cohorts.cohort import match_cohort
    from napari_mvh.cohorts.labels import TableSettings, read_labels
    from napari_mvh.errors import MvhError
    from napari_mvh.features.feature_files import read_bag
    from napari_mvh.regions.formats.any_format import read_annotations, write_annotations
    from napari_mvh.regions.roi import Roi
    from napari_mvh.results.review import Review
    from napari_mvh.results.store.summary import Outcome, update_summary
    from napari_mvh.slides.opening import open_slide
    from napari_mvh.slides.readers.source import Box
    from napari_mvh.workflows.inputs.list_files import read_list
    from tests.helpers import read_review, write_review

from tests.regions import other_programs
from tests.slides.vendor_files import write_zarr

RING = shapely.box(0, 0, 90, 90) - shapely.box(20, 20, 40, 40)
OUTLINES = [("Tumor", RING), ("é", shapely.Polygon([(5, 5), (50, 9), (9, 70)]))]
ROWS = [
    ["patient", "slide", "label", "site"],
    ["P1", "a/HE.svs", "1", "x"],
    ["p-1", "007", "1.0", ""],
    ["P2", "b", "--", "y"],
]
WORDS = (
    *("null", "true", "[]", "{}", "1e999", "-1", "NaN", "nan", "9" * 20, "0.0", "childObjects", "features", "label"),
    *("GeometryCollection", "MultiPolygon", "LineString", "circle", "ellipse", "rectangle", "center", "radius", "pin"),
    *("Rectangle", "Ellipse", "Ruler", "#VALUE!", "p_x", "uint16", "SizeC", "SizeZ", "rotation", "Dot", "_2"),
)
PIXELS = np.random.default_rng(0).integers(90, 255, (32, 48, 3), np.uint8)

Seeds = list[bytes]
Reader = Callable[[Path, bytes], object]


def _stored(read: Callable[[Path], object]) -> Reader:
    def store_and_read(path: Path, content: bytes) -> object:
        path.write_bytes(content)
        return read(path)

    return store_and_read


def _in_archive(path: Path, ending: str, read: Callable[[Path], object]) -> tuple[Seeds, Reader]:
    """Changes one member of a zip file, whose checksums would stop nearly every change to the file itself."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    (changed,) = (name for name in members if name.endswith(ending))

    def pack_and_read(path: Path, content: bytes) -> object:
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (members | {changed: content}).items():
                archive.writestr(name, data)
        return read(path)

    return [members[changed]], pack_and_read


def _labels(path: Path) -> object:
    return match_cohort(read_labels(path, TableSettings()), {name: Path(name) for name in ("a/HE", "007", "b")})


def _annotations(path: Path) -> object:
    rois = read_annotations(path, (0, 0), lambda: other_programs.GLASS)
    return [write_annotations(path.with_suffix(".out"), rois, kind, (1, 1)) for kind in ("geojson", "asap", "csv")]


def _slide(path: Path) -> object:
    with open_slide(path) as slide:
        return slide.read(Box(0, 0, 64, 64), 32, 32)


def _summary(path: Path) -> object:
    notices = update_summary(path.parent, [Outcome("007", "complete", "a", {"a": 0.75, "b": 0.25})], ["a", "b"])
    for copy in path.parent.glob("summary-*"):
        copy.unlink()
    return notices


def _written(path: Path, kind: str) -> bytes:
    rois = [
        *(Roi(outline, name) for name, outline in OUTLINES),
        Roi(shapely.LineString([(0, 0), (9, 9)]), state="rejected"),
    ]
    write_annotations(path, rois, kind)
    return path.read_bytes()


def _tiffs() -> Seeds:
    def written(pages: list[tuple[np.ndarray, dict]], **kind: bool) -> bytes:
        with tifffile.TiffWriter(file := io.BytesIO(), **kind) as tiff:
            for pixels, options in pages:
                tiff.write(pixels, **options)
        return file.getvalue()

    svs = {"tile": (16, 16), "compression": "jpeg", "description": "Aperio|MPP = 0.5", "metadata": None}
    channels = {"photometric": "minisblack", "metadata": {"axes": "CYX", "Channel": {"Name": list("RGB")}}}
    return [
        written([(PIXELS, svs), (PIXELS, svs), (PIXELS[::2, ::2], svs)]),
        written([(PIXELS.transpose(2, 0, 1).astype("u2"), channels), (PIXELS[:16], {"compression": "zlib"})], ome=True),
        written([(PIXELS, {"metadata": {"unit": "micron"}})], imagej=True),
    ]


def plan(parser: str, folder: Path) -> tuple[Path, Seeds, Reader]:
    """The file that is fuzzed, what it starts as, and how it is read."""
    path = folder / {"list": "list.txt", "summary": "summary.csv", "pt": "a.pt", "zarr": "a.zarr"}.get(parser, "input")
    if parser == "xlsx":
        book = openpyxl.Workbook()
        for row in ROWS:
            book.active.append(row)
        book.active.merge_cells("A2:A3")
        book.save(path)
        return path, *_in_archive(path, "sheet1.xml", _labels)
    if parser == "pt":
        import torch

        torch.save({"features": np.ones((3, 4), np.float32), "coords": torch.zeros(3, 2)}, path)
        return path, *_in_archive(path, "data.pkl", read_bag)
    if parser == "zarr":
        described = write_zarr(path, PIXELS.transpose(2, 0, 1), 0.5, labels="RGB") / ".zattrs"
        compact = json.dumps(json.loads(described.read_bytes())).encode()
        return path, [compact], lambda path, content: (described.write_bytes(content), _slide(path))
    if parser == "review":
        review = Review((Roi(RING, "a"),), (Roi(RING, "b"),), thresholds={"m": 0.5}, mpp=0.5, slide_key="k")
        write_review(path.parent, review).replace(path)
        return path, [path.read_bytes()], _stored(lambda path: read_review(path, "k"))
    seeds, read = {
        "csv": lambda: (["\n".join(map(mark.join, ROWS)).encode() for mark in ",;\t"], _labels),
        "list": lambda: ([b'#12.svs\n"a b.svs"\n# a comment\n'], read_list),
        "summary": lambda: ([b"slide;status;p_a;p_b;error;p_stage\n7;complete;0,5;0,5;;pN1\n"], _summary),
        "geojson": lambda: ([_written(path, "geojson")], _annotations),
        "asap": lambda: ([_written(path, "asap")], _annotations),
        "imagescope": lambda: ([_written(path, "imagescope"), other_programs.halo(OUTLINES).encode()], _annotations),
        "ndpa": lambda: ([other_programs.ndpa(OUTLINES).replace("closed>1", "closed>0", 1).encode()], _annotations),
        "dsa": lambda: ([other_programs.dsa(OUTLINES).encode()], _annotations),
        "tiff": lambda: (_tiffs(), _slide),
    }[parser]()
    return path, seeds, _stored(read)


def main() -> None:
    parser, seconds, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3]) / sys.argv[1]
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    path, seeds, read = plan(parser, folder)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in WORDS))
    warnings.simplefilter("ignore")

    def attempt(content: bytes) -> None:
        try:
            read(path, content)
        except Exception as error:
            if not (isinstance(error, MvhError) and str(path) in str(error)):
                place = traceback.extract_tb(error.__traceback__)[-1]
                fault = folder / f"fault-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
                fault.write_bytes(content)
                fault.with_suffix(".txt").write_text(traceback.format_exc(), errors="replace")

    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=4000", f"-artifact_prefix={folder}/fault-"]
    atheris.Setup([sys.argv[0], str(corpus), f"-dict={folder}/words", *limits], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

"""Ordinary files that have misled the product. Each case writes its own into a folder, from the public tissue."""

import csv
import gzip
import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import h5py
import numpy as np
import openpyxl
import shapely
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from shapely.geometry import mapping

DATA = Path(os.environ.get("NAPARI_MVH_DATA", "")).absolute()
MPP = 0.972
GLASS = (243, 243, 243)
ARCHIVE_DATE = 1_700_000_000
OME_SIZE = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}

Pixels = NDArray[np.uint8]
Case = Callable[[Path], None]
Rows = list[list[str]]

CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


# Pictures and slide files


def tumour() -> Pixels:
    """512 px of lymph node, two thirds of it metastasis."""
    return tifffile.imread(DATA / "camelyon16/slides/10694.tif")


def normal() -> Pixels:
    """512 px of lymph node without metastasis."""
    return tifffile.imread(DATA / "camelyon16/slides/10699.tif")


def node() -> Pixels:
    """Tumour on the left and normal tissue on the right."""
    return np.hstack([tumour(), normal()])


def on_glass(tissue: Pixels, glass: Sequence[int] = GLASS) -> Pixels:
    """The tissue in the middle of 1,536 px of glass with a camera's noise."""
    pixels = np.random.default_rng(0).normal(glass, 3, (1536, 1536, 3)).clip(0, 255).astype(np.uint8)
    pixels[512:1024, 512:1024] = tissue
    return pixels


def with_pen(pixels: Pixels, colour: Sequence[int]) -> Pixels:
    """A ring of translucent ink, 0.12 mm thick, on the glass around the tissue."""
    ring = Image.new("1", pixels.shape[1::-1])
    ImageDraw.Draw(ring).ellipse((160, 160, 1376, 1376), outline=1, width=120)
    inked = np.random.default_rng(1).normal(colour, 6, pixels.shape).clip(0, 255).astype(np.uint8)
    return np.where(np.asarray(ring)[..., None], inked, pixels)


def write_tiff(path: Path, pixels: NDArray[Any], **options: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"tile": (256, 256), "compression": "jpeg", "photometric": "rgb", "metadata": None} | options
    tifffile.imwrite(path, pixels, resolution=(1e4 / MPP, 1e4 / MPP), resolutionunit="CENTIMETER", **options)


def write_svs(path: Path, planes: Sequence[Pixels], header: str = "Aperio Image Library v12", tail: str = "") -> None:
    """Aperio's order of pages: the first focal plane, a thumbnail, the other planes, then each plane reduced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, _ = planes[0].shape
    description = f"{header}\r\n{width}x{height} (256x256) JPEG/RGB Q=90|AppMag = 10|MPP = {MPP}{tail}"
    tiled = {"tile": (256, 256), "compression": "jpeg", "description": description, "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(planes[0], **tiled)
        tiff.write(planes[0][::8, ::8], description=description, metadata=None)
        for pixels in (*planes[1:], *(plane[::4, ::4] for plane in planes)):
            tiff.write(pixels, **tiled)


def write_ome(path: Path, images: Iterable[tuple[str, Pixels, float]]) -> None:
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, pixels, mpp in images:
            metadata = {"Name": name, "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
            tiff.write(pixels, tile=(256, 256), compression="jpeg", photometric="rgb", metadata=metadata)


def write_biopsy(path: Path, tissue: Pixels) -> None:
    """A small biopsy on a white, uncompressed canvas, so that most of the file is the same for any tissue."""
    pixels = np.full((2048, 4096, 3), 255, np.uint8)
    pixels[768:1280, 1280:1792] = tissue
    write_tiff(path, pixels, compression=None)


# Slides


@case
def two_scenes(folder: Path) -> None:
    write_ome(folder / "slide.ome.tif", [("Scene 1", normal(), MPP), ("Scene 2", tumour(), MPP)])


@case
def macro_first(folder: Path) -> None:
    macro = np.full((256, 768, 3), GLASS, np.uint8)
    macro[112:144, 368:432] = Image.fromarray(node()).reduce(16)
    write_ome(folder / "slide.ome.tif", [("macro image", macro, 16 * MPP), ("Scene 1", node(), MPP)])


@case
def corrupt_tile(folder: Path) -> None:
    """The JPEG tile that holds the tumour keeps its header, and the rest is zeros, as after an interrupted copy."""
    write_tiff(folder / "sound.tif", node(), tile=(512, 512))
    with tifffile.TiffFile(folder / "sound.tif") as tiff:
        start, count = tiff.pages.first.dataoffsets[0], tiff.pages.first.databytecounts[0]
    content = bytearray((folder / "sound.tif").read_bytes())
    content[start + 1024 : start + count] = bytes(count - 1024)
    (folder / "slide.tif").write_bytes(content)


@case
def missing_tiles(folder: Path) -> None:
    """The four tiles of the tumour have no bytes. The reduced level and the thumbnail still show it."""
    write_svs(folder / "slide.svs", [node()])
    with tifffile.TiffFile(folder / "slide.svs", mode="r+b") as tiff:
        counts = tiff.pages.first.tags["TileByteCounts"]
        counts.overwrite([0 if index % 4 < 2 else count for index, count in enumerate(counts.value)])


@case
def same_samples(folder: Path) -> None:
    write_biopsy(folder / "monday/biopsy.tif", tumour())
    write_biopsy(folder / "tuesday/biopsy.tif", normal())


@case
def changed_slide(folder: Path) -> None:
    for name, tissue in (("slide.tif", normal()), ("rescan.tif", tumour())):
        write_biopsy(folder / name, tissue)
        os.utime(folder / name, (ARCHIVE_DATE, ARCHIVE_DATE))


@case
def three_channels(folder: Path) -> None:
    channels = {"Name": ["Red", "Green", "Blue"], "Color": [-16776961, 16711935, 65535]}
    metadata = {"axes": "CYX", "Channel": channels, **OME_SIZE}
    write_tiff(folder / "slide.ome.tif", node().transpose(2, 0, 1), photometric="minisblack", metadata=metadata)


@case
def twelve_bits(folder: Path) -> None:
    """Values up to 4,095 in 16-bit samples."""
    metadata = {"SignificantBits": 12, **OME_SIZE}
    write_tiff(folder / "slide.ome.tif", node().astype(np.uint16) * 16, compression="zlib", metadata=metadata)


@case
def imagej_pixel_size(folder: Path) -> None:
    tifffile.imwrite(folder / "slide.tif", node(), imagej=True, resolution=(1 / MPP,) * 2, metadata={"unit": "micron"})


@case
def z_stack(folder: Path) -> None:
    """Three focal planes, of which the middle one is sharp."""
    blurred = np.asarray(Image.fromarray(node()).reduce(4).resize((1024, 512)))
    write_svs(folder / "slide.svs", [blurred, node(), blurred])


@case
def kfbio_svs(folder: Path) -> None:
    """The description ends in bytes that are not text, as in tifffile#181."""
    path = folder / "slide.svs"
    write_svs(path, [node()], "Aperio Format Scanned By KFBIO", "|Time-Used = ???????")
    path.write_bytes(path.read_bytes().replace(b"Time-Used = ???????", b"Time-Used = \x03(:.):\x8d"))


@case
def other_formats(folder: Path) -> None:
    """The OME-Zarr is whole. The .vsi is only a preview, and the .isyntax and .kfb are only their first bytes."""
    slides = folder / "slides"
    write_tiff(slides / "plain.tif", tumour())
    tifffile.imwrite(slides / "olympus.vsi", tumour()[::4, ::4], metadata=None)
    (slides / "philips.isyntax").write_bytes(b'<?xml version="1.0"?><DataObject ObjectType="DPUfsImport"/>\r\n\x04')
    (slides / "kfbio.kfb").write_bytes(b"\xf1\x01\xee\xeeKFB\0".ljust(4096, b"\0"))

    store, shape = slides / "converted.ome.zarr", [3, 512, 512]
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, MPP, MPP]}]}
    array = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "|u1", "order": "C", "fill_value": 255}
    write_json(store / ".zgroup", {"zarr_format": 2})
    write_json(store / ".zattrs", {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}]})
    write_json(store / "0/.zarray", array | {"compressor": None, "filters": None})
    (store / "0/0.0.0").write_bytes(tumour().transpose(2, 0, 1).tobytes())


@case
def named_like_summary(folder: Path) -> None:
    write_tiff(folder / "summary.csv.tif", tumour())


# Tissue


@case
def tinted_glass(folder: Path) -> None:
    tint = np.array([238, 220, 232])
    write_tiff(folder / "slide.tif", (on_glass(tumour()) * (tint / GLASS)).astype(np.uint8))


@case
def black_pen(folder: Path) -> None:
    write_tiff(folder / "slide.tif", with_pen(on_glass(normal()), (58, 50, 72)))


@case
def pale_blue_pen(folder: Path) -> None:
    write_tiff(folder / "slide.tif", with_pen(on_glass(normal()), (150, 190, 235)))


@case
def giemsa(folder: Path) -> None:
    """The node's optical density, in the blue of Giemsa's stain."""
    density = -np.log((normal().mean(2, keepdims=True) + 1) / 256)
    write_tiff(folder / "slide.tif", on_glass((GLASS * np.exp(-density * [2.4, 1.6, 0.4])).astype(np.uint8)))


# Lost work


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")


def write_csv(path: Path, rows: Iterable[Sequence[str]], encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows(rows)


def write_review(path: Path, slide: Path, **changes: object) -> None:
    """A review as the panel of 0.1.0 saves it, which knows its slide by 33 samples of the file."""
    content = slide.read_bytes()
    starts = (max(0, len(content) - 65536) * step // 32 for step in range(33))
    key = hashlib.sha256(str(len(content)).encode() + b"".join(content[start : start + 65536] for start in starts))
    review = {
        "replaced": [],
        "tissue_added": "POLYGON EMPTY",
        "tissue_removed": "POLYGON EMPTY",
        "thresholds": {},
        "mpp": None,
        "finished": False,
        "finished_on": "",
        "slide_key": key.hexdigest()[:32],
    }
    write_json(path, {"type": "FeatureCollection", "format_version": 1, "review": review | changes, "features": []})


@case
def drive_away(folder: Path) -> None:
    write_tiff(folder / "drive/slide.tif", tumour())
    (folder / "list.txt").write_text("drive/slide.tif\n")


@case
def truncated_review(folder: Path) -> None:
    """The review takes the tumour's half out of the tissue. The copy in `whole` is not truncated."""
    write_tiff(folder / "slide.tif", node())
    for results in ("whole", "results"):
        review = folder / results / "slide/review.geojson"
        write_review(review, folder / "slide.tif", tissue_removed=shapely.box(0, 0, 576, 512).wkt)
    review.write_bytes(review.read_bytes()[:-40])


@case
def corrected_pixel_size(folder: Path) -> None:
    """The file states twice the true pixel size, and the review corrects it."""
    write_tiff(folder / "slide.tif", np.asarray(Image.fromarray(tumour()).resize((1024, 1024))))
    write_review(folder / "results/slide/review.geojson", folder / "slide.tif", mpp=MPP / 2)


def write_summary(folder: Path, column: str, cell: str, encoding: str) -> None:
    """A new slide, and the summary of an earlier run with a column that a person added."""
    write_tiff(folder / "slide.tif", tumour())
    header = ["slide", "status", "prediction", "p_normal", "p_tumour", "error", "uncertain", "model", column]
    rows = [[name, "complete", "tumour", "0.01", "0.99", "", "false", "lymph-node", cell] for name in ("old", "slide")]
    write_csv(folder / "results/summary.csv", [header, *rows], encoding)


@case
def summary_in_cp1252(folder: Path) -> None:
    write_summary(folder, "note", "300 µm, checked", "cp1252")


@case
def summary_with_p_stage(folder: Path) -> None:
    write_summary(folder, "p_stage", "pN1mi", "utf-8")


@case
def output_deleted(folder: Path) -> None:
    """The second slide takes long enough to delete the first one's result meanwhile."""
    write_tiff(folder / "slides/a.tif", tumour())
    write_tiff(folder / "slides/b.tif", np.tile(node(), (3, 2, 1)))


@case
def damaged_report(folder: Path) -> None:
    write_tiff(folder / "slide.tif", tumour())


@case
def damaged_features(folder: Path) -> None:
    write_tiff(folder / "slide.tif", tumour())


# Tables


def write_bag(path: Path, features: NDArray[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = features.astype(np.float32)


def lung_bags(count: int) -> list[tuple[NDArray[Any], str]]:
    """Features and subtype of `count` patients, alternately LUAD and LUSC."""
    with (DATA / "tcga/lung.csv").open(newline="") as file:
        rows = {row["case_id"]: row for row in csv.DictReader(file)}.values()
    with np.load(DATA / "tcga/lung.npz") as bags:
        by_subtype = [
            [(bag[:24], name) for row in rows if row["label"] == name and len(bag := bags[row["slide_id"]]) >= 24]
            for name in ("LUAD", "LUSC")
        ]
    return [bag for pair in zip(*by_subtype, strict=False) for bag in pair][:count]


def write_cohort(folder: Path, count: int = 24, name: str = "S{:02}") -> Rows:
    """One slide for each patient. Returns the rows of slide and label."""
    rows = []
    for number, (features, subtype) in enumerate(lung_bags(count), 1):
        write_bag(folder / "features" / f"{name.format(number)}.h5", features)
        rows.append([name.format(number), subtype])
    return rows


def write_serial_sections(folder: Path) -> Rows:
    """Three slides for each of 24 patients, with labels unrelated to the tissue. `plain.csv` names every patient."""
    rows = [["patient", "slide", "label"]]
    for number, (features, _) in enumerate(lung_bags(24)):
        for section in range(3):
            rows.append([f"P{number:02}", f"S{3 * number + section:02}", "AB"[number // 2 % 2]])
            write_bag(folder / "features" / f"{rows[-1][1]}.h5", features[section::3])
    write_csv(folder / "plain.csv", rows)
    return rows


def workbook(sheets: dict[str, Rows]) -> openpyxl.Workbook:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@case
def merged_patient_cells(folder: Path) -> None:
    rows = write_serial_sections(folder)
    book = workbook({"Cohort": rows})
    for first in range(2, len(rows), 3):
        book["Cohort"].merge_cells(f"A{first}:A{first + 2}")
    book.save(folder / "labels.xlsx")


@case
def blank_patient_cells(folder: Path) -> None:
    """A patient is named only beside their first slide."""
    header, *rows = write_serial_sections(folder)
    rows = [["" if index % 3 else patient, *rest] for index, (patient, *rest) in enumerate(rows)]
    workbook({"Cohort": [header, *rows]}).save(folder / "labels.xlsx")


@case
def placeholder_labels(folder: Path) -> None:
    rows = write_cohort(folder, 36)
    for row, placeholder in zip(rows[24:], ["--", "#VALUE!", '"'] * 4, strict=True):
        row[1] = placeholder
    write_csv(folder / "labels.csv", [["slide", "label"], *rows])


@case
def numbers_as_labels(folder: Path) -> None:
    """Two exports joined: one wrote 0 and 1, the other 0.0 and 1.0."""
    rows = [
        [slide, str(int(subtype == "LUSC")) + (".0" if index >= 12 else "")]
        for index, (slide, subtype) in enumerate(write_cohort(folder))
    ]
    write_csv(folder / "labels.csv", [["slide", "label"], *rows])


@case
def active_sheet(folder: Path) -> None:
    """The workbook opens on its second sheet, in which six labels have been corrected."""
    final = [["slide", "label"], *write_cohort(folder)]
    draft = [final[0], *([slide, "LUAD"] for slide, _ in final[1:13]), *final[13:]]
    book = workbook({"Draft": draft, "Final": final})
    book.active = book["Final"]
    book.save(folder / "labels.xlsx")


@case
def hash_in_list(folder: Path) -> None:
    write_svs(folder / "#12.svs", [tumour()])
    write_svs(folder / "13.svs", [normal()])
    (folder / "list.txt").write_text("#12.svs\n13.svs\n")


@case
def patient_folders(folder: Path) -> None:
    write_svs(folder / "P1/HE.svs", [tumour()])
    write_svs(folder / "P2/HE.svs", [normal()])
    write_csv(folder / "labels.csv", [["slide", "label"], ["P1/HE.svs", "tumour"], ["P2/HE.svs", "normal"]])


@case
def one_outline_two_slides(folder: Path) -> None:
    """The outline is of north/001. The other 001 has its tumour on the opposite side."""
    write_tiff(folder / "slides/north/001.tif", node())
    write_tiff(folder / "slides/south/001.tif", node()[:, ::-1])
    write_geojson(folder / "outlines/001.geojson", [feature(lesion(), "Tumor")])
    write_geojson(folder / "plain/north/001.geojson", [feature(lesion(), "Tumor")])
    write_csv(folder / "labels.csv", [["slide", "label"], ["north/001", "tumour"], ["south/001", "tumour"]])


@case
def slash_in_accession(folder: Path) -> None:
    """The files 1 to 24 have no row for 1. H23/1 is another slide, which is not among them."""
    rows = write_cohort(folder, name="{}")
    write_csv(folder / "labels.csv", [["slide", "label"], ["H23/1", "LUSC"], *rows[1:]])


@case
def two_targets(folder: Path) -> None:
    rows = [[*row, ("low", "high")[index // 2 % 2]] for index, row in enumerate(write_cohort(folder))]
    write_csv(folder / "labels.csv", [["slide", "subtype", "grade"], *rows])


@case
def unseen_patients(folder: Path) -> None:
    """24 patients to train on and 8 others to test on, each with a folder that holds HE.h5."""
    patients = list(enumerate(lung_bags(32), 1))
    for part, members in (("train", patients[:24]), ("test", patients[24:])):
        rows = [["patient", "slide", "label"]]
        for number, (features, subtype) in members:
            write_bag(folder / part / f"P{number:02}/HE.h5", features)
            rows.append([f"P{number:02}", f"P{number:02}/HE", subtype])
        write_csv(folder / f"{part}.csv", rows)


# Annotations


def lesion() -> shapely.Geometry:
    """The pathologists' outline of the metastasis in `node`, in steps of 8 px."""
    rows, columns = np.nonzero(np.asarray(Image.open(DATA / "camelyon16/masks/10694.png"))[4::8, 4::8])
    return shapely.union_all(shapely.box(columns * 8, rows * 8, columns * 8 + 8, rows * 8 + 8)).simplify(0)


def disc() -> NDArray[np.float64]:
    """The closed ring of a circle in `node`, which encloses 125,500 square pixels."""
    angles = np.linspace(0, 2 * np.pi, 73)
    return (256 + 200 * np.c_[np.cos(angles), np.sin(angles)]).round(2)


def feature(outline: shapely.Geometry, name: str = "", kind: str = "annotation", **others: object) -> dict[str, Any]:
    classification = {"classification": {"name": name, "color": [200, 0, 0]}} if name else {}
    properties = {"objectType": kind, **classification, **others}
    return {"type": "Feature", "geometry": mapping(outline), "properties": properties}


def write_geojson(path: Path, features: list[dict[str, Any]]) -> None:
    write_json(path, {"type": "FeatureCollection", "features": features})


def write_annotated(folder: Path, features: list[dict[str, Any]]) -> None:
    """A positive slide with these features in `outlines`, and with only its lesion in `plain`."""
    write_tiff(folder / "node.tif", node())
    write_csv(folder / "labels.csv", [["slide", "label"], ["node", "tumour"]])
    write_geojson(folder / "outlines/node.geojson", features)
    write_geojson(folder / "plain/node.geojson", [feature(lesion(), "Tumor")])


def add(parent: Element, tag: str, text: object = "", **attributes: object) -> Element:
    element = SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    element.text = str(text)
    return element


def write_xml(path: Path, root: Element) -> None:
    ElementTree(root).write(path, "utf-8", xml_declaration=True)


@case
def qupath_tiles(folder: Path) -> None:
    tiles = [feature(shapely.box(x, y, x + 128, y + 128), kind="tile") for x in (640, 768) for y in range(0, 512, 128)]
    write_annotated(folder, [feature(lesion(), "Tumor"), *tiles])


@case
def qupath_cells(folder: Path) -> None:
    centres = [(x, y) for x in range(600, 900, 24) for y in range(24, 500, 24)]
    cells = [feature(shapely.Point(centre).buffer(8, 4), kind="cell") for centre in centres]
    write_annotated(folder, [feature(lesion(), "Tumor"), *cells])


@case
def qupath_tma_core(folder: Path) -> None:
    core = feature(shapely.Point(768, 256).buffer(240), kind="tmaCore")
    write_annotated(folder, [feature(lesion(), "Tumor"), core])


@case
def region_class(folder: Path) -> None:
    """QuPath's Region* marks where to work. The lesion has no class."""
    write_annotated(folder, [feature(lesion()), feature(shapely.box(0, 0, 900, 512), "Region*")])


@case
def stroma_class(folder: Path) -> None:
    write_annotated(folder, [feature(lesion()), feature(shapely.box(600, 0, 900, 512), "Stroma")])


@case
def derived_class(folder: Path) -> None:
    upper, lower = lesion() & shapely.box(0, 0, 512, 192), lesion() & shapely.box(0, 192, 512, 512)
    write_annotated(folder, [feature(upper, "Tumor"), feature(lower, "Tumor: Invasive")])


@case
def child_objects(folder: Path) -> None:
    children = [feature(shapely.Polygon(disc()), "Tumor")]
    write_geojson(folder / "node.geojson", [feature(shapely.box(0, 0, 1024, 512), "Region*", childObjects=children)])


@case
def packed_geojson(folder: Path) -> None:
    plain = folder / "node.geojson"
    write_geojson(plain, [feature(shapely.Polygon(disc()), "Tumor")])
    (folder / "node.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with zipfile.ZipFile(folder / "node.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(plain, plain.name)
    plain.unlink()


@case
def class_elsewhere(folder: Path) -> None:
    """Classes under properties.label and properties.group."""
    shapes = {"Tumor": shapely.Polygon(disc()), "Stroma": shapely.box(600, 0, 900, 512)}
    for key in ("label", "group"):
        features = [feature(outline) | {"properties": {key: name}} for name, outline in shapes.items()]
        write_geojson(folder / f"{key}.geojson", features)


@case
def imagescope_strokes(folder: Path) -> None:
    """One outline drawn in four strokes, each of which starts where the last one ended."""
    root = Element("Annotations", MicronsPerPixel=str(MPP))
    regions = add(add(root, "Annotation", Id=1, Name="Tumor", Type=4, LineColor=65280), "Regions")
    for number in range(4):
        vertices = add(add(regions, "Region", Id=number + 1, Type=0, NegativeROA=0), "Vertices")
        for x, y in disc()[18 * number : 18 * number + 19]:
            add(vertices, "Vertex", X=x, Y=y)
    write_xml(folder / "node.xml", root)


@case
def ndpa(folder: Path) -> None:
    """Nanometres from the centre of the glass, which here is the centre of the slide."""
    write_tiff(folder / "node.tif", node())
    root = Element("annotations")
    view = add(root, "ndpviewstate", id=1)
    add(view, "title", "Tumor")
    add(view, "coordformat", "nanometers")
    annotation = add(view, "annotation", type="freehand", displayname="AnnotateFreehand", color="#ff0000")
    add(annotation, "closed", 1)
    points = add(annotation, "pointlist")
    for x, y in (disc() - (512, 256)) * MPP * 1000:
        point = add(points, "point")
        add(point, "x", round(x))
        add(point, "y", round(y))
    write_xml(folder / "node.ndpi.ndpa", root)


@case
def halo(folder: Path) -> None:
    root = Element("Annotations")
    regions = add(add(root, "Annotation", LineColor=65280, Name="Tumor", Visible=True), "Regions")
    vertices = add(add(regions, "Region", Type="Polygon", HasEndcaps=0, NegativeROA=0), "Vertices")
    for x, y in disc():
        add(vertices, "V", X=round(x), Y=round(y))
    write_xml(folder / "node.annotations", root)


@case
def digital_slide_archive(folder: Path) -> None:
    points = [[x, y, 0] for x, y in disc()[:-1].tolist()]
    element = {"type": "polyline", "closed": True, "points": points, "group": "Tumor", "lineColor": "rgb(200,0,0)"}
    write_json(folder / "node.json", {"name": "Outlines", "elements": [element]})


# Other tools' features


@case
def stamp_gaps(folder: Path) -> None:
    """16 slides of 16 x 16 tiles at 0.5026 µm a pixel. Every second has one lesion of 12 x 12 tiles.

    STAMP reads blocks of tiles, here 2 x 2, whose size it rounds up to whole pixels. So the blocks lie a pixel apart.
    """
    rng, mpp, tile_um = np.random.default_rng(0), 0.5026, 256.0
    cells = np.indices((16, 16)).reshape(2, -1).T
    coords = cells // 2 * 2 * np.ceil(tile_um / mpp) * mpp + cells % 2 * tile_um
    in_lesion = ((cells >= 2) & (cells < 14)).all(1)
    rows = [[f"S{number:02}", ("normal", "tumour")[number % 2]] for number in range(16)]
    (folder / "features").mkdir()
    for name, label in rows:
        features = rng.normal(size=(len(cells), 32)) + 4 * (in_lesion[:, None] & (label == "tumour"))
        with h5py.File(folder / "features" / f"{name}.h5", "w") as file:
            file["feats"], file["coords"] = features.astype(np.float16), coords
            file.attrs.update(stamp_version="2.3.0", extractor="noise", unit="um", tile_size_um=tile_um)
    write_csv(folder / "labels.csv", [["slide", "label"], *rows])


@case
def numpy_in_pt(folder: Path) -> None:
    import torch

    (folder / "features").mkdir()
    rows = [["slide", "label"]]
    for number, (features, subtype) in enumerate(lung_bags(24), 1):
        torch.save(features.astype(np.float32), folder / "features" / f"S{number:02}.pt")
        rows.append([f"S{number:02}", subtype])
    write_csv(folder / "labels.csv", rows)

"""Slides in scanners' formats, written from the formats' descriptions. Only the CZI comes from its maker's library."""

import io
import struct

import imagecodecs
import numpy as np
import tifffile
import zarr
from pydicom import Dataset, FileMetaDataset, encaps, uid

SIDE = 128
CODECS = {
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "jpeg2000": (uid.JPEG2000Lossless, lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False)),
    "jpeg": (uid.JPEGBaseline8Bit, lambda tile: imagecodecs.jpeg8_encode(tile, 95, subsampling="422")),
}


def tiles_of(pixels, side=SIDE):
    """Each tile by its (column, row), in raster order. Those at the edge are padded."""
    padded = np.pad(pixels, [(0, -len(pixels) % side), (0, -pixels.shape[1] % side), (0, 0)], constant_values=255)
    rows, columns = np.array(padded.shape[:2]) // side
    return {
        (x, y): np.ascontiguousarray(padded[y * side : (y + 1) * side, x * side : (x + 1) * side])
        for y in range(rows)
        for x in range(columns)
    }


def write_czi(path, scenes, mpp):
    """`scenes` holds each one's top-left corner and its focal planes."""
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for scene, (corner, planes) in enumerate(scenes):
            for z, pixels in enumerate(planes):
                bgr = np.ascontiguousarray(pixels[..., ::-1])
                file.write(bgr, location=corner, plane={"C": 0, "Z": z, "T": 0}, scene=scene)
        file.write_metadata(scale_x=mpp * 1e-6, scale_y=mpp * 1e-6)
    return path


def write_vsi(path, stacks):
    """A preview, and beside it the folder that holds the pixels. Stacks under 10,000 are overviews. No pixel size."""
    tifffile.imwrite(path, next(iter(stacks.values()))[::8, ::8], metadata=None)
    for number, pixels in stacks.items():
        levels = [tiles_of(level) for level in (pixels, pixels[::2, ::2])]
        description = struct.pack("<4s9I68x3B", b"ETS\0", 0x30005, 2, 3, 4, 2, 95, SIDE, SIDE, 1, 255, 255, 255)
        body = io.BytesIO(bytes(64) + description.ljust(228, b"\0"))
        body.seek(0, io.SEEK_END)
        records = []
        for level, tiles in enumerate(levels):
            for (x, y), tile in tiles.items():
                start = body.tell()
                size = body.write(imagecodecs.jpeg8_encode(tile, 95))
                records.append(struct.pack("<5IQ2I", 4, x, y, 0, level, start, size, 0))
        table = body.tell()
        body.write(b"".join(records))
        body.seek(0)
        body.write(struct.pack("<4s3IQ2IQI", b"SIS\0", 64, 2, 4, 64, 228, 0, table, len(records)))
        (folder := path.with_name(f"_{path.stem}_") / f"stack{number}").mkdir(parents=True)
        (folder / "frame_t.ets").write_bytes(body.getvalue())
    return path


def write_bif(path, pixels, mpp, overlap=16, direction="LEFT"):
    """Tiles that overlap along each row, and are numbered in a snake from the bottom left. Returns what they show."""
    step = SIDE - overlap
    rows, columns = len(pixels) // SIDE, (pixels.shape[1] - overlap) // step
    shown = pixels[: rows * SIDE, : columns * step + overlap]
    stored = np.hstack([shown[:, column * step : column * step + SIDE] for column in range(columns)])

    def number(column, row):
        from_bottom = rows - 1 - row
        return 1 + from_bottom * columns + (columns - 1 - column if from_bottom % 2 else column)

    def joint(way, one, other, x):
        facts = f'FlagJoined="1" Confidence="100" Direction="{way}" OverlapX="{x}" OverlapY="0"'
        return f'<TileJointInfo {facts} Tile1="{number(*one)}" Tile2="{number(*other)}"/>'

    order = -1 if direction == "LEFT" else 1
    joints = [
        joint(direction, *[(x, y), (x + 1, y)][::order], overlap) for y in range(rows) for x in range(columns - 1)
    ]
    joints += [joint("UP", (x, y + 1), (x, y), 0) for y in range(rows - 1) for x in range(columns)]
    area = f'AOIScanned="1" AOIIndex="0" NumRows="{rows}" NumCols="{columns}" Width="{SIDE}" Height="{SIDE}"'
    stitching = (
        f'<EncodeInfo Ver="2"><SlideStitchInfo><ImageInfo {area} Pos-X="0" Pos-Y="0">{"".join(joints)}</ImageInfo>'
        '</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    scanner = f'<Metadata><iScan Magnification="10" ScanRes="{mpp}" ScannerModel="VENTANA DP 200"/></Metadata>'
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for picture, description, xmp, tile in (
            (shown[::8, ::8], "Label_Image", scanner, None),
            (shown[::8, ::8, 0], "Probability_Image", scanner, None),
            (stored, "level=0 mag=10 quality=95", stitching, (SIDE, SIDE)),
        ):
            options = {"tile": tile, "compression": tile and "jpeg", "description": description, "metadata": None}
            tiff.write(picture, extratags=[(700, "B", len(xmp), xmp.encode(), True)], **options)
    return shown


def write_zarr(path, pixels, mpp, *, axes="cyx", version=2, unit="micrometer", labels=(), steps=(1, 2)):
    """`pixels` has these `axes`."""
    group = zarr.open_group(path, mode="w", zarr_format=version)
    datasets = []
    for index, step in enumerate(steps):
        level = pixels[tuple(slice(None, None, step if axis in "yx" else 1) for axis in axes)]
        chunks = [SIDE if axis in "yx" else 1 for axis in axes]
        group.create_array(str(index), data=np.ascontiguousarray(level), chunks=chunks)
        scale = [mpp * step if axis in "yx" else 1 for axis in axes]
        datasets.append({"path": str(index), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    described = [{"name": axis, **kinds.get(axis, {"type": "space", "unit": unit})} for axis in axes]
    content = {"multiscales": [{"version": "0.4", "axes": described, "datasets": datasets}]}
    content |= {"omero": {"channels": [{"label": label} for label in labels]}} if labels else {}
    group.attrs.update(content if version == 2 else {"ome": {"version": "0.5", **content}})
    return path


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def write_dicom(path, planes, mpp, codec="jpeg2000", **changes):
    """One level with all its focal planes. It is a series of its own, unless `changes` to its header say otherwise."""
    syntax, encode = CODECS[codec]
    frames = [encode(tile) for pixels in planes for tile in tiles_of(pixels).values()]
    height, width = planes[0].shape[:2]
    spacing = item(PixelSpacing=[round(mpp / 1000, 9)] * 2, SliceThickness=0.001, SpacingBetweenSlices=0.001)
    dataset = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        **{f"{name}UID": uid.generate_uid() for name in ("SOPInstance", "SeriesInstance", "StudyInstance")},
        FrameOfReferenceUID=uid.generate_uid(),
        Modality="SM",
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=len(planes),
        TotalPixelMatrixOriginSequence=[item(XOffsetInSlideCoordinateSystem=0, YOffsetInSlideCoordinateSystem=0)],
        ImagedVolumeWidth=width * mpp / 1000,
        ImagedVolumeHeight=height * mpp / 1000,
        ImagedVolumeDepth=len(planes),
        ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
        NumberOfOpticalPaths=1,
        OpticalPathSequence=[item(OpticalPathIdentifier="1")],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[spacing])],
        FocusMethod="AUTO",
        ExtendedDepthOfField="NO",
        NumberOfFrames=len(frames),
        Rows=SIDE,
        Columns=SIDE,
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422" if codec == "jpeg" else "RGB",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        PixelData=encaps.encapsulate(frames),
    )
    dataset.update(changes)
    dataset["PixelData"].VR = "OB"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path

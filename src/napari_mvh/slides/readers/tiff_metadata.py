"""Reading what a TIFF says about its images, in OME's XML, in ImageJ's or a scanner's description, or in its tags."""

import re
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring
from tifffile import RESUNIT, TiffFile

from napari_mvh.slides.readers.samples import names_no_dye
from napari_mvh.slides.readers.source import in_microns, parse_mpp
from napari_mvh.slides.readers.tiff_source import StatedSize

_IMAGE_DESCRIPTION = 270
_IN_THE_DESCRIPTION = re.compile(r"\|\s*MPP\s*=\s*([\d.,]+)")
_ROLE = re.compile(r"(?:^|\n|<ImageType>)\s*(label|macro|overview|thumbnail)(?![a-z])", re.IGNORECASE)
_MICRONS_PER_UNIT = {RESUNIT.INCH: 25400, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1}


@dataclass(frozen=True)
class OmeImage:
    name: str
    mpp: tuple[float, float] | None
    bits: int | None
    channel_names: list[str]
    channel_colours: list[tuple[int, ...] | None]


def ome_images(xml: str) -> list[OmeImage]:
    return [_ome_image(image) for image in fromstring(xml).iterfind("{*}Image")]


def _ome_image(image: Element) -> OmeImage:
    pixels = image.find("{*}Pixels")
    stated = {} if pixels is None else pixels.attrib
    x = in_microns(stated.get("PhysicalSizeX"), stated.get("PhysicalSizeXUnit", "µm"))
    y = in_microns(stated["PhysicalSizeY"], stated.get("PhysicalSizeYUnit", "µm")) if "PhysicalSizeY" in stated else x
    channels = image.findall("{*}Pixels/{*}Channel")
    bits = stated.get("SignificantBits", "")
    return OmeImage(
        image.get("Name", ""),
        (x, y) if x and y else None,
        int(bits) if bits.isdigit() else None,
        ["a dye" if _is_fluorescent(channel) else channel.get("Name", "") for channel in channels],
        [_ome_colour(channel.get("Color", "")) for channel in channels],
    )


def _is_fluorescent(channel: Element) -> bool:
    """Tell whether a channel states a dye or its excitation. Zeiss gives "TL Brightfield" as the dye of a lamp."""
    if fluor := channel.get("Fluor"):
        return not names_no_dye(fluor)
    is_lamp = channel.get("IlluminationType") == "Transmitted" or channel.get("ContrastMethod") == "Brightfield"
    return "ExcitationWavelength" in channel.attrib and not is_lamp


def _ome_colour(text: str) -> tuple[int, ...] | None:
    """Unpack an OME colour, which holds red, green, blue and alpha in a signed integer."""
    return tuple((int(text) & 0xFFFFFFFF).to_bytes(4)[:3]) if re.fullmatch(r"-?\d{1,10}", text) else None


def description_of(page: Any) -> str:
    """Return a page's description, even if it ends in bytes that are not text, as KFBIO's do."""
    value = page.keyframe.tags.valueof(_IMAGE_DESCRIPTION, "")
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def role_of(page: Any) -> str:
    """Return "label", "macro", "overview" or "thumbnail" if a page's description says so, or else an empty string."""
    found = _ROLE.search(description_of(page))
    return found[1].casefold() if found else ""


def has_aperios_layout(page: Any) -> bool:
    """Tell whether the file is an SVS, which Motic and KFBIO write too."""
    description = description_of(page)
    return description.startswith("Aperio") or _IN_THE_DESCRIPTION.search(description) is not None


def stated_size(tiff: TiffFile, page: Any) -> StatedSize:
    """Read the pixel size of the image that starts at this page."""
    key = page.keyframe
    if found := _IN_THE_DESCRIPTION.search(description_of(page)):
        return StatedSize(parse_mpp(found[1], None), "scanner's description")
    if tiff.is_imagej and (unit := in_microns(1, (tiff.imagej_metadata or {}).get("unit"))) and all(key.resolution):
        return StatedSize(parse_mpp(*(unit / dots for dots in key.resolution)), "ImageJ description")
    microns = _MICRONS_PER_UNIT.get(key.resolutionunit) if all(key.resolution) and "XResolution" in key.tags else None
    return StatedSize(
        parse_mpp(*(microns / dots for dots in key.resolution)) if microns else None, "TIFF resolution tags"
    )

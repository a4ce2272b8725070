"""The facts about a slide that the `info` command prints."""

from pathlib import Path
from typing import Any

from napari_mvh.slides.opening import open_slide


def slide_info(path: Path) -> dict[str, Any]:
    with open_slide(path) as slide:
        return {
            "width": slide.width,
            "height": slide.height,
            "mpp": slide.mpp,
            "mpp_y": None if slide.pixel_size is None else slide.pixel_size.y_um,
            "mpp_source": None if slide.pixel_size is None else slide.mpp_source,
            "icc_profile": slide.icc_profile is not None,
            "levels": [
                {"width": level.width, "height": level.height, "downsample": level.downsample_x}
                for level in slide.levels
            ],
            "reader": slide.reader,
            "bounds_origin": list(slide.bounds_origin),
            "scenes": [
                {"name": scene.name, **scene.box._asdict(), "plane": scene.plane, "planes": scene.planes}
                for scene in slide.scenes
            ],
            "warnings": [
                *slide.notes,
                *([f"The slide {slide.pixel_size_problem}."] if slide.pixel_size is None else []),
            ],
        }

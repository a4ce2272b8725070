"""Opinions and their parts as people read them."""

from collections.abc import Mapping

import shapely
from pydantic import BaseModel

from napari_mvh.cohorts.names import first_few
from napari_mvh.models.size_rules import Category
from napari_mvh.regions.roi import Roi
from napari_mvh.results.conclusion import unchecked_among
from napari_mvh.results.opinions.opinion import Opinion
from napari_mvh.results.wording import by_whom, length
from napari_mvh.text import counted, tidy


def in_brief(opinion: Opinion) -> str:
    """Say whose opinion it is, what it concludes, and how far its author had got."""
    said, category = opinion.particulars.conclusion, opinion.category
    parts = [said or "no conclusion", *([f"{category} by the outlines"] if category not in ("", said) else [])]
    parts.append("signed off" if opinion.is_signed_off else "not signed off")
    if left := sum(not slide.review.finished for slide in opinion.slides):
        parts.append(f"{left} of {counted(len(opinion.slides), 'slide')} not reviewed")
    if unchecked := sum(unchecked_among(slide.review.kept) for slide in opinion.slides):
        parts.append(f"{counted(unchecked, 'finding')} unchecked")
    return f"Opinion{by_whom(opinion.by, opinion.at)}: {', '.join(parts)}."


def not_compared(mine: Opinion, theirs: Opinion) -> str:
    """Name the slides that only one of the two has, and say if the categories could not be compared."""
    only_theirs = [slide.name for slide in theirs.slides if mine.on(slide.key) is None]
    only_mine = [slide.name for slide in mine.slides if theirs.on(slide.key) is None]
    said = [f"This case lacks their {first_few(only_theirs)}."] if only_theirs else []
    said += [f"Their opinion lacks {first_few(only_mine)}."] if only_mine else []
    if (said and mine.figures) or bool(mine.figures) != bool(theirs.figures):
        said.append("The categories could not be compared.")
    return " ".join(said)


def outline_text(roi: Roi | None, pixel_um: tuple[float, float] | None) -> str:
    if roi is None:
        return "no outline"
    parts = ["arrow" if roi.is_arrow else roi.class_name or "outline"]
    if roi.is_count:
        parts.append(counted(int(shapely.get_num_coordinates(roi.outline)), "cell"))
    elif pixel_um is not None and (size_um := roi.diameter_um(pixel_um)):
        parts.append(length(size_um))
    if roi.is_finding or roi.state == "rejected":
        parts.append("unchecked" if roi.state == "open" else roi.state)
    return ", ".join(parts) + (f": {tidy(roi.comment)}" if roi.comment else "")


def value_text(value: object) -> str:
    """Put the value of any field of a slide's remarks or a case's record into words."""
    if isinstance(value, Category):
        return value.text
    if isinstance(value, BaseModel):
        shown = {name: part for name, part in value if name not in ("evidence", "instead_of") and part is not None}
        return " ".join(f"{name.replace('_', ' ')} {value_text(part)}" for name, part in shown.items())
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {value_text(part)}" for name, part in value.items()) or "none"
    if isinstance(value, tuple):
        return ", ".join(map(value_text, value)) or "none"
    return "none" if value in (None, "") else f"{value:g}" if isinstance(value, float) else tidy(str(value))

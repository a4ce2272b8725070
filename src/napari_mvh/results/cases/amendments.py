"""What has changed since a sign-off. Only stored facts are compared, never figures that we compute."""

from collections.abc import Sequence

from napari_mvh.results.cases.particulars import Particulars
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import SignOff, SlideState


def changes_since(signed: SignOff, name: str, entered: Particulars, slides: Sequence[SlideReading]) -> list[str]:
    if not signed.slides:
        return ["its slides, their results, their reviews, or which deposits count"]
    found = ["the case's name"] * (signed.case != name)
    for key, field in Particulars.model_fields.items():
        found += [f"the case's {str(field.title).lower()}"] * (getattr(signed, key) != getattr(entered, key))
    left = list(signed.slides)
    for slide in slides:
        if (then := next((each for each in left if is_state_of(each, slide)), None)) is None:
            found.append(f"{slide.name} was added")
            continue
        left.remove(then)
        found += [f"the result of {slide.name}"] * (then.result_version != slide.result_version)
        found += [f"the review of {slide.name}"] * (then.review_version != slide.review_version)
        found += [f"the block of {slide.name}"] * (then.block != slide.block)
        found += [f"the level of {slide.name}"] * (then.has_proposals and then.level != slide.level)
        found += [f"the stain of {slide.name}"] * (then.has_proposals and then.stain != slide.stain)
    return found + [f"{slide.name} was removed" for slide in left]


def is_state_of(signed: SlideState, slide: SlideReading) -> bool:
    """A slide may be renamed. One that failed has no key while its file is away, and is then known by its name."""
    return signed.slide_key == slide.slide_key if signed.slide_key and slide.slide_key else signed.name == slide.name

"""Finding models by name: those that ship, and those that the user trained or added. Loads no torch."""

import shutil
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from napari_mvh.errors import ModelError, SettingsError
from napari_mvh.features.recipe import Identity
from napari_mvh.files import file_name, home_folder, replacing
from napari_mvh.models.card import ModelCard, read_card
from napari_mvh.models.size_rules import SizeRules

DEFAULT_MODEL = "lymph-node"
_SHIPPED = Path(__file__).parents[1] / "bundled"


def known_models() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in (_SHIPPED, home_folder() / "models"):
        for path in sorted(folder.glob("*.mvh"), key=lambda path: path.stem):
            found.setdefault(path.stem, path)
    return found


def find_model(name_or_path: str | Path) -> Path:
    models = known_models()
    if isinstance(name_or_path, str) and name_or_path in models:
        return models[name_or_path]
    path = Path(name_or_path)
    path = path / "model.mvh" if path.is_dir() else path
    if not path.is_file():
        raise SettingsError(f"is neither a model file nor a known model ({', '.join(models)}).", name_or_path)
    return path


def file_of(card: ModelCard) -> Path | None:
    for path in known_models().values():
        with suppress(ModelError):
            if read_card(path).is_same_model(card):
                return path
    return None


def predecessor_for(card: ModelCard, features: Identity) -> Path | None:
    """The model that once had this shipped model's name, if it is the one that these features were made for."""
    shipped = {path: _shipped_card(path) for path in _SHIPPED.glob("*.mvh")}
    if not any(each.name == card.name and each.is_same_model(card) for each in shipped.values()):
        return None
    for path, earlier in shipped.items():
        if earlier.formerly == card.name and earlier.identity and not earlier.identity.differences(features):
            return path
    return None


def successor_note(card: ModelCard) -> str | None:
    """A note for a stored result, if its model has since given up its name to another."""
    for path in _SHIPPED.glob("*.mvh"):
        shipped = _shipped_card(path)
        if shipped.formerly == card.name and shipped.is_same_model(card):
            return (
                f"This result is from the earlier '{card.name}', which is now called '{shipped.name}'. "
                f"Analyse again for the answer of today's '{card.name}'; the review is kept."
            )
    return None


def size_rules_of(card: ModelCard) -> SizeRules | None:
    """The card's size rules. A stored result of a shipped model may be older than that model's rules."""
    shipped = map(_shipped_card, _SHIPPED.glob("*.mvh"))
    return card.size_rules or next((each.size_rules for each in shipped if each.is_same_model(card)), None)


def quick_look_file(card: ModelCard) -> Path | None:
    """The quick look that was taught by this very model. One that was tuned further may find what the look cannot."""
    looks = _SHIPPED.glob("*.look")
    return next((path for path in looks if _shipped_card(path.with_suffix(".mvh")).is_same_model(card)), None)


_shipped_card = cache(read_card)


def free_model_file(name: str) -> Path:
    """A place in the user's list that no other model has."""
    stem = file_name(name, "model")
    taken = {known.casefold() for known in known_models()}
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    return home_folder() / "models" / f"{free}.mvh"


def add_model(path: Path, name: str) -> str:
    """Copy a model into the user's list. Returns the name that it got."""
    file = free_model_file(name)
    with replacing(file) as temporary:
        shutil.copyfile(path, temporary)
    return file.stem

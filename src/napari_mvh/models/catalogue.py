"""Finding models by name: those that ship, and those that the user trained or added. Loads no torch."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from napari_mvh.errors import ModelError, SettingsError
from napari_mvh.files import file_name, home_folder, replacing
from napari_mvh.models.card import ModelCard, read_card

DEFAULT_MODEL = "lymph-node"
_SHIPPED = Path(__file__).parents[1] / "bundled"


def known_models() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in (_SHIPPED, home_folder() / "models"):
        for path in sorted(folder.glob("*.mvh")):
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
            if read_card(path) == card:
                return path
    return None


def free_model_file(name: str) -> Path:
    """A place in the user's list that no other model has."""
    stem, taken = file_name(name, "model"), {known.casefold() for known in known_models()}
    free = next(c for n in count(1) if (c := stem if n == 1 else f"{stem}-{n}").casefold() not in taken)
    return home_folder() / "models" / f"{free}.mvh"


def add_model(path: Path, name: str) -> str:
    """Copy a model into the user's list. Returns the name that it got."""
    with replacing(file := free_model_file(name)) as temporary:
        shutil.copyfile(path, temporary)
    return file.stem

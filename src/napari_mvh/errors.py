"""Errors that a user can act on. Each message is one line: the file, the cause and what to do."""

import os
from pathlib import Path

from napari_mvh.paths import as_typed


class MvhError(Exception):
    """Base of every error that this package raises on purpose."""

    def __init__(self, cause: str, path: Path | str | None = None) -> None:
        line = " ".join(cause.splitlines())
        super().__init__(as_typed(line if path is None else f"{path}: {line}"))


class SettingsError(MvhError):
    """A setting or an argument is wrong."""


class SlideError(MvhError):
    """A slide cannot be read, or is of a kind that cannot be analysed."""


class PixelSizeError(SlideError):
    """A slide has no usable pixel size, and none was given."""


class AlignmentError(MvhError):
    """Two slides cannot be lined up, because no tissue of one is found on the other."""


class AnnotationError(MvhError):
    """An annotation file cannot be read."""


class OtherSlideError(AnnotationError):
    """A review is valid, but belongs to another slide."""


class FeatureError(MvhError):
    """Features cannot be read, or do not fit the model."""


class CohortError(MvhError):
    """A label table, or the cohort that it describes, cannot be used."""


class EncoderError(MvhError):
    """An encoder cannot be found, downloaded or run."""


class ModelError(MvhError):
    """A model cannot be read or trained."""


class CollapseError(ModelError):
    """Self-supervised training has stopped telling tiles apart."""


class StorageError(MvhError):
    """A file cannot be written or downloaded, or stored results cannot be read."""


class DiskFullError(StorageError):
    """There is no room for a file, so there will be none for the next."""


class FileInUseError(StorageError):
    """Another program holds a file open. The file is not damaged, and must not be replaced as if it were."""


class WorkerError(MvhError):
    """A worker process or a cluster cannot be started or reached."""


class UnexpectedError(MvhError):
    """Memory ran out, or something failed that no check foresaw. A second try may succeed."""


class CancelledError(MvhError):
    """The user stopped the work."""

    def __init__(self, cause: str = "Cancelled.") -> None:
        super().__init__(cause)


def without_folders(error: str, *folders: Path) -> str:
    """Shorten the paths in an error, which is written into files that people share. A folder may name a patient."""
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        error = error.replace(as_typed(f"{folder}{os.sep}"), "") if folder.name else error
    return error

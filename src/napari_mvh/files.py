"""Writing files so that a reader never sees a half-written one, and the folders where the program keeps its own."""

import csv
import errno
import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path

import platformdirs
import psutil
import xxhash
from filelock import FileLock

from napari_mvh.errors import DiskFullError, MvhError, StorageError
from napari_mvh.in_use import require_free, when_free
from napari_mvh.paths import long_form, portable_name
from napari_mvh.progress import raise_if_cancelled

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[1-9]\d*([.,]\d+)?|-0[.,]\d+")
_PART_NAME = re.compile(r"\.(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{12}\.part")
_BLOCK_BYTES = 4 << 20
_ABANDONED_SECONDS = 24 * 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """Return the folder for what can be made again, such as features and samples."""
    return Path(os.environ.get("NAPARI_MVH_CACHE") or platformdirs.user_cache_dir("napari-mvh"))


def home_folder() -> Path:
    """Return the folder for what cannot be made again: the user's models, reviews and case records."""
    if chosen := os.environ.get("NAPARI_MVH_HOME"):
        return Path(chosen)
    return _home_on_windows() if sys.platform == "win32" else platformdirs.user_data_path("napari-mvh")


@cache
def _home_on_windows() -> Path:
    """Return a folder among the user's documents, because virtual desktops often discard AppData at each log-off.

    What releases up to 0.2 kept in AppData is copied there, once on each computer. Until that succeeds, it is used.
    """
    home = platformdirs.user_documents_path() / "napari-mvh data"
    earlier = platformdirs.user_data_path("napari-mvh")
    note = earlier / "copied-to-documents.txt"
    if note.exists():
        return home
    try:
        home.mkdir(parents=True, exist_ok=True)
        if earlier.is_dir():
            with taking_turns(earlier):
                left_out = shutil.ignore_patterns("Cache", ".*", note.name)
                shutil.copytree(earlier, home, ignore=left_out, copy_function=_copy_keeping_both, dirs_exist_ok=True)
                write_text(note, f"napari-mvh now keeps its reviews and models in {home}.\n")
    except (OSError, StorageError):
        return earlier
    return home


def _copy_keeping_both(source_name: str, target_name: str) -> None:
    """Copy a file with its time. If another is there, the older of the two gets a dated name."""
    source, target = Path(source_name), Path(target_name)
    if target.exists():
        if file_digest(source) == file_digest(target):
            return
        if source.stat().st_mtime < target.stat().st_mtime:
            target = dated_name(target)
        else:
            keep_a_copy(target)
    with replacing(target) as temporary:
        shutil.copy2(source, temporary)


def part_name() -> str:
    """Return a temporary name that identifies this process, so that `sweep_parts` can tell when it is abandoned."""
    return f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.part"


def _machine() -> str:
    return digest_of(platform.node())[:8]


def sweep_parts(folder: Path, *, recursively: bool = True) -> None:
    """Delete temporary files left by processes that have exited. Those of another machine are deleted after a day."""
    with suppress(OSError):
        for path in list((folder.rglob if recursively else folder.glob)(".*.part")):
            if match := _PART_NAME.fullmatch(path.name):
                with suppress(OSError):
                    writer_ended = match["machine"] == _machine() and not _is_running(int(match["process"]))
                    if writer_ended or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                        remove(path)


def find_whole(folder: Path, name: str) -> list[Path]:
    """Return the files of this name under `folder`, except those that are still being written."""
    return sorted(file for file in folder.rglob(name) if not _PART_NAME.fullmatch(file.parent.name))


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def remove(path: Path) -> None:
    """Remove a file or a folder, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _writing(path: Path, temporary: Path) -> Iterator[None]:
    try:
        temporary.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        known_as = Path(*(part for part in path.parts if not _PART_NAME.fullmatch(part)))
        if error.errno in _NO_ROOM:
            cause = f"cannot be written ({os.strerror(error.errno)}). Free some space, and try again."
            raise DiskFullError(cause, known_as) from error
        raise StorageError(
            f"cannot be written ({error.strerror or error}). Choose another folder.", known_as
        ) from error
    finally:
        remove(temporary)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds."""
    path = long_form(path)
    temporary = path.with_name(part_name())
    with _writing(path, temporary):
        yield temporary
        when_free(path, partial(_flush, temporary))
        when_free(path, partial(temporary.replace, path))


def _flush(file: Path) -> None:
    """Force a file onto the disk. Otherwise a power cut can leave an empty file in place of the old one."""
    with file.open("rb+") as stream:
        try:
            os.fsync(stream.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network drives cannot flush.
                raise


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def dated_name(path: Path) -> Path:
    """Return an unused name for an earlier version of a file, made of its name and the time."""
    stem = f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_stem(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(name for name in names if not name.exists())


def keep_a_copy(path: Path) -> Path:
    """Copy a file that is about to be replaced, and return the copy."""
    copy = dated_name(path)
    copy_file(path, copy)
    return copy


@contextmanager
def replacing_together(folder: Path, marker: str, obsolete: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a temporary folder whose files move into `folder` if the block succeeds, under a lock.

    The file `marker` is absent while they move, so it is never found beside a mix of old and new. The files `obsolete`
    are removed first. If another program holds any of the files open, none is changed.
    """
    folder = long_form(folder)
    staging = folder / part_name()
    with _writing(folder, staging):
        staging.mkdir()
        yield staging
        with taking_turns(folder):
            names = sorted((file.name for file in staging.iterdir()), key=lambda name: name == marker)
            for file in (*staging.iterdir(), *(folder / name for name in (*names, *obsolete))):
                if file.exists():
                    require_free(file)
            for name in (marker, *obsolete):
                when_free(folder / name, partial((folder / name).unlink, missing_ok=True))
            for name in names:
                when_free(folder / name, partial((staging / name).replace, folder / name))


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Lock a folder against other threads and processes, if its file system can. The lock ends with its holder."""
    with ExitStack() as stack:
        with suppress(OSError):
            if sys.platform == "win32":  # Windows can lock only a file.
                stack.enter_context(FileLock(folder / ".lock"))
            else:  # Locking the folder itself leaves no lock file among the user's results.
                import fcntl

                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def read_at_most(path: Path, megabytes: int, refusal: type[MvhError], advice: str) -> bytes:
    try:
        if path.stat().st_size > megabytes << 20:
            raise refusal(f"is larger than the {megabytes} MB allowed. {advice}", path)
        return path.read_bytes()
    except OSError as error:
        raise refusal(f"cannot be opened ({error.strerror}). Check its name and permissions.", path) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")  # A file's name may hold undecodable bytes.


def write_json(path: Path, content: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, for_people: bool = True) -> None:
    """Write UTF-8. A table for people starts with a byte-order mark if Excel would garble its letters without one."""
    buffer = io.StringIO()
    table = csv.writer(buffer)
    table.writerow(map(inert, header))
    table.writerows(map(inert, row) for row in rows)
    text = buffer.getvalue()
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode("utf-8-sig" if for_people and not text.isascii() else "utf-8", "replace"))


def inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def file_name(text: str, when_empty: str) -> str:
    """Make a user's text safe to use in a file's name."""
    return portable_name("".join(c if c.isalnum() or c in " -_" else "_" for c in text).strip()[:60] or when_empty)


def digest_of(*parts: object) -> str:
    """Return a digest of plain values, for use as a file name or a cache key."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def quick_digest(files: Iterable[Path]) -> str:
    """Return a fast checksum of large files. It detects damage and change, but is not proof against forgery."""
    digest = xxhash.xxh3_128()
    for file in files:
        digest.update(str(file.stat().st_size).encode())
        with file.open("rb", buffering=0) as stream:
            while block := stream.read(_BLOCK_BYTES):
                raise_if_cancelled()
                digest.update(block)
    return digest.hexdigest()


def require_known_version(found: object, newest: int, path: Path) -> None:
    if not isinstance(found, int | float) or not found >= 1 or found % 1:
        raise StorageError("has no valid format version. It is damaged, or another program wrote it.", path)
    if found > newest:
        raise StorageError(f"has format version {found}, but this napari-mvh reads up to {newest}. Upgrade it.", path)

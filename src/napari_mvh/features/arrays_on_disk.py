"""Reading arrays from other tools' files. Reading runs no code, opens no other file, and has a size limit."""

import math
import re
import tokenize
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from napari_mvh.errors import FeatureError

MAX_TILES = 2_000_000
MAX_WIDTH = 65_536
MAX_NUMBERS = 2**30
FEATURE_NAMES = ("features", "feats")


def find_dataset(file: h5py.File, names: Sequence[str], path: Path) -> h5py.Dataset | None:
    """Return the first of `names` that is a dataset. Refuse a link, or a dataset that is stored in other files."""
    for name in names:
        link = file.get(name, getlink=True)
        if link is None:
            continue
        is_own = isinstance(link, h5py.HardLink)
        if is_own and not isinstance(file[name], h5py.Dataset):
            continue
        if not is_own or file[name].is_virtual or file[name].external:
            raise FeatureError(
                f"keeps '{name}' somewhere else, and links are not followed. Copy the data into it.", path
            )
        return file[name]
    return None


def as_table(array: Any, kind: type[np.floating[Any]], path: Path) -> NDArray[Any]:
    """Read `array` into memory, with a row for each tile. Its size is checked before anything is read."""
    shape = _table_shape(tuple(array.shape or ()), path)
    if array.dtype.kind not in "fiub":
        raise FeatureError(f"holds values of the type {array.dtype}, and not numbers.", path)
    with np.errstate(over="ignore", invalid="ignore"):  # Values that overflow become infinite, and are refused later.
        return np.array(array[()], kind, copy=isinstance(array, np.memmap) or None, order="C").reshape(shape)


def _table_shape(shape: tuple[int, ...], path: Path) -> tuple[int, ...]:
    if len(shape) == 3 and shape[0] == 1:  # It was saved as a batch of one slide.
        shape = shape[1:]
    if shape == (0,):
        return 0, 0
    if len(shape) == 1:
        shape = (1, *shape)
    if len(shape) != 2 or (shape[0] and not shape[1]):
        raise FeatureError(f"holds an array of shape {shape}, and not a row for each tile.", path)
    if shape[0] > MAX_TILES or shape[1] > MAX_WIDTH or math.prod(shape) > MAX_NUMBERS:
        limits = f"{MAX_TILES:,} tiles, {MAX_WIDTH:,} features a tile and {MAX_NUMBERS:,} numbers in all"
        raise FeatureError(f"holds {shape[0]:,} rows of {shape[1]:,}. The limits are {limits}.", path)
    return shape


def as_features(array: Any, path: Path) -> NDArray[Any]:
    """Read features as `as_table` does, except that one vector for the whole slide stays one-dimensional."""
    table = as_table(array, np.float32, path)
    return table[0] if len(array.shape) == 1 and len(table) else table


def read_npy(path: Path) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            on_disk = np.lib.format.open_memmap(path, "r")
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("its header is damaged") from error
    return as_features(on_disk, path)


class _Pickled:
    """Replaces a NumPy class while a pickle is read. It only stores its arguments, so no code of the file's runs."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PickledArray(_Pickled):
    def unpacked(self) -> NDArray[Any]:
        try:
            _, shape, kind, is_by_columns, data = self.state
            code = kind.state[1] + kind.arguments[0]
        except (AttributeError, LookupError) as error:
            raise ValueError("its array is incomplete") from error
        if not re.fullmatch(r"[<>|=][fiub]\d", code):
            raise ValueError("its array holds more than numbers")
        return np.frombuffer(data, code).reshape(shape, order="F" if is_by_columns else "C").copy()


_NUMPY_STAND_INS: list[Any] = [
    (_PickledArray, "numpy._core.multiarray._reconstruct"),
    (_PickledArray, "numpy.core.multiarray._reconstruct"),
    (_Pickled, "numpy.ndarray"),
    (_Pickled, "numpy.dtype"),
]


def read_pt(path: Path) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Read the features of a PyTorch file, and the coordinates if it holds a dictionary with both."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_NUMPY_STAND_INS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        cause = "is damaged, or holds more than tensors and arrays, and loading that could run code."
        raise FeatureError(f"{cause} Save the bare tensor with torch.save.", path) from error
    named = content if isinstance(content, dict) else {"features": content}

    def array(tensor: object) -> NDArray[Any]:
        if isinstance(tensor, _PickledArray):
            return tensor.unpacked()
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or tensor.is_meta:
            raise FeatureError("holds no tensor of features. Save the bare tensor with torch.save.", path)
        _table_shape(tuple(tensor.shape), path)
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()

    stored = next((named[name] for name in FEATURE_NAMES if name in named), None)
    features = as_features(array(stored), path)
    return features, as_table(array(named["coords"]), np.float64, path) if "coords" in named else None

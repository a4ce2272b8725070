from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest

from napari_mvh.files import replacing_together, taking_turns

NAMES = [f"{number}.txt" for number in range(30)]


def write_and_look(folder, writer):
    """How many writers' files were ever seen side by side."""
    most = 0
    for _ in range(30):
        with replacing_together(folder, NAMES[0]) as staging:
            for name in NAMES:
                (staging / name).write_text(writer)
        with taking_turns(folder):
            most = max(most, len({(folder / name).read_text() for name in NAMES}))
    return most


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))])
def test_writers_of_one_folder_never_mix_their_files(pool, tmp_path):
    with pool(3) as writers:
        assert list(writers.map(partial(write_and_look, tmp_path), "abc")) == [1, 1, 1]

"""Batches and cohorts at scale. Linux only.

python -m benchmarks.batches slides      1,000 small slides of which 5% are broken, twice
python -m benchmarks.batches streaming   train on features of four times the process's memory cap
python -m benchmarks.batches torchmil    load our feature files with torchmil's TRIDENT reader
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import tifffile

from benchmarks.folders import WORK
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.files import write_csv
from napari_mvh.slides.phantom import draw_phantom

COMMAND = [sys.executable, "-m", "napari_mvh"]
SLIDES, BROKEN_EVERY, SLIDE_PX = 1000, 20, (640, 512)
CAP_BYTES, BAG_SHAPE = 3_000_000_000, (10_000, 1024)


def write_slides(folder: Path) -> set[str]:
    """Crops of one phantom, all different. Returns the names of the broken ones."""
    pixels, rng, broken = draw_phantom(0, 3072, 2560, 6, fill=True).pixels, np.random.default_rng(0), set()
    for number in range(SLIDES):
        x, y = rng.integers(0, np.subtract(pixels.shape[1::-1], SLIDE_PX))
        (path := folder / f"ward-{number // 100}" / f"{number:04}.tif").parent.mkdir(parents=True, exist_ok=True)
        fault = None if number % BROKEN_EVERY != 7 else number // BROKEN_EVERY % 5
        scale = {} if fault == 0 else {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(
            path, pixels[y:, x:][: SLIDE_PX[1], : SLIDE_PX[0]], tile=(256, 256), compression="jpeg", **scale
        )
        if fault is not None:
            content = path.read_bytes()
            half = len(content) // 2
            path.write_bytes([content, b"", rng.bytes(5000), content[:half], content[:half] + bytes(half + 1)][fault])
            broken.add(path.relative_to(folder).with_suffix("").as_posix())
    return broken


def watched_run(arguments: list) -> tuple[float, float, np.ndarray]:
    """Seconds, CPU seconds, and after each slide the memory and open files of the command and its child together."""
    start, cpu_start, samples = time.monotonic(), sum(os.times()[2:4]), []
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as batch:
        for count, _ in enumerate(batch.stdout):
            with suppress(psutil.NoSuchProcess):
                if count % 10 == 0:
                    family = [parent := psutil.Process(batch.pid), *parent.children()]
                    samples.append([sum(p.memory_info().rss for p in family) / 1e6, sum(p.num_fds() for p in family)])
    return time.monotonic() - start, sum(os.times()[2:4]) - cpu_start, np.array(samples)


def slides(folder: Path) -> None:
    broken = write_slides(folder / "slides")
    os.environ["NAPARI_MVH_CACHE"] = str(folder / "cache")
    watched_run(["analyse", folder / "slides/ward-0/0000.tif", "--model", "phantom", "--out", folder / "export"])
    arguments = ["analyse", folder / "slides", "--model", "phantom", "--out", folder / "out"]
    first, first_cpu, samples = watched_run(arguments)
    second, second_cpu, _ = watched_run(arguments)
    with (folder / "out/summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    failed = {row["slide"] for row in rows if row["status"] == "failed" and row["error"]}
    print(
        len(rows), "rows:", dict(Counter(row["status"] for row in rows)), "| failed are the broken:", failed == broken
    )
    for title, column in zip(("MB", "open files"), samples.T, strict=True):
        print(f"{title}, median by tenth:", *(f"{np.median(part):.0f}" for part in np.array_split(column, 10)))
    print(f"first {first:.0f} s, second {second:.1f} s: {second / first:.1%}, in CPU time {second_cpu / first_cpu:.1%}")


def streaming(folder: Path) -> None:
    """The cap is RLIMIT_DATA, on all that the process allocates. The features are noise with a planted lesion."""
    rng, rows = np.random.default_rng(0), []
    cells = np.c_[np.arange(BAG_SHAPE[0]) % 100, np.arange(BAG_SHAPE[0]) // 100]
    for number in range(-(-4 * CAP_BYTES // (4 * np.prod(BAG_SHAPE)))):
        features = rng.random(BAG_SHAPE, np.float32)
        if number % 2:
            features[np.hypot(*(cells - rng.integers(20, 80, 2)).T) < 12, :64] += 0.5
        write_bag(folder / "features" / f"{number}.h5", Bag(features, Layout(cells * 256, (256, 256))))
        part = ["train", "train", "train", "val", "test"][number // 2 % 5]
        rows.append([number, ["normal", "tumour"][number % 2], part])
    write_csv(folder / "labels.csv", ["slide", "label", "part"], rows)
    size, start = sum(file.stat().st_size for file in folder.glob("features/*")), time.monotonic()
    flags = ["--labels", folder / "labels.csv", "--split", "part", "--set", "epochs=2", "--out", folder / "model"]
    subprocess.run(
        [*COMMAND, "train", folder / "features", *flags],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
        check=True,
    )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{len(rows)} slides, {size / 1e9:.2f} GB, under a cap of {CAP_BYTES / 1e9:g} GB:", end=" ")
    print(f"{time.monotonic() - start:.0f} s, peak resident {usage.ru_maxrss * 1024 / 1e9:.2f} GB")


def torchmil(folder: Path) -> None:
    from benchmarks.comparison import peer

    peer.install()
    sys.path.append(str(peer.FOLDER))
    from torchmil.datasets import TridentWSIDataset

    slide, name = Path(__file__).parents[1] / "sample_data/synthetic-phantom.tif", "synthetic-phantom"
    subprocess.run([*COMMAND, "embed", slide, "--model", "phantom", "--out", folder / "features_ours"], check=True)
    (folder / "patches").mkdir()
    (folder / "patches" / f"{name}_patches.h5").symlink_to(file := folder / "features_ours" / f"{name}.h5")
    write_csv(folder / "labels.csv", ["slide", "label"], [[name, 1]])
    columns = {"wsi_name_col": "slide", "wsi_label_col": "label", "bag_keys": ["X", "Y", "coords"], "patch_size": 64}
    (theirs,), ours = TridentWSIDataset(f"{folder}/", str(folder / "labels.csv"), "ours", **columns), read_bag(file)
    same = np.array_equal(theirs["X"], ours.features) and np.array_equal(theirs["coords"] * 64, ours.layout.coords)
    print(f"{len(ours)} tiles; torchmil reads the same features and places: {same}")


def main() -> None:
    jobs = {job.__name__: job for job in (slides, streaming, torchmil)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    job = jobs[parser.parse_args().job]
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        job(Path(folder))


if __name__ == "__main__":
    main()

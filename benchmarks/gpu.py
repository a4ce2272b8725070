"""Encoders, slide models, a whole slide and a batch of its copies on a CUDA GPU. Needs neither napari nor the network.

python -m benchmarks.gpu [SLIDE]

Except in `lymph-node`, the weights are random, which takes the same time as trained ones.
Without SLIDE, the 80,640 x 61,440 slide is made.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch

import napari_mvh
from benchmarks.folders import made_slide
from benchmarks.memory import score_bags
from benchmarks.pcam_features import ready_encoder
from benchmarks.speed.batch import SLIDES, analysing, copies, embedding
from benchmarks.speed.jobs import rate, timed
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.weights.obtaining import identify
from napari_mvh.features.feature_files import read_bag


def save_encoders(work: Path) -> list[EncoderSettings]:
    for name in ("resnet18", "vit_large_patch16_224"):
        timm.models._hub.save_for_hf(timm.create_model(name), work / name, safe_serialization=True)
    return [
        EncoderSettings(encoder=str(work / "resnet18")),
        EncoderSettings(encoder=str(work / "vit_large_patch16_224")),
    ]


def measure(settings: EncoderSettings, slide: Path, out: Path) -> None:
    figures, embed = {}, napari_mvh.embed
    feature_spec = identify(settings, Path(settings.encoder))
    side = feature_spec.tile_px
    for precision in ("fp32", "fp16"):
        encoder = ready_encoder(feature_spec, device="cuda", precision=precision)
        tiles = np.zeros((encoder.batch_size, side, side, 3), np.uint8)
        figures[precision] = rate(
            lambda e=encoder, t=tiles: [w() for w in [e.submit(t) for _ in range(4)]], 4 * len(tiles), 2
        )
    seconds, _ = timed(lambda: embed(slide, out, device="cuda", workers=0, **settings.model_dump()))
    count = len(read_bag(out / f"{slide.stem}.h5"))
    batch = embedding(copies(slide), device="cuda", **settings.model_dump())
    rates = ", ".join(f"{precision} {value:,.0f}" for precision, value in figures.items())
    print(
        f"{Path(settings.encoder).name}: alone {rates} tiles/s; slide of {count} tiles in {seconds:.1f} s; "
        f"{SLIDES} slides at {batch['per_s']:,.0f} tiles/s, and {batch['started_per_s']:,.0f} after the first",
        flush=True,
    )


def measure_lymph_node(slide: Path) -> None:
    napari_mvh.analyse(copies(slide)[0], device="cuda", budget=0.01)  # loads the model
    seconds, analysis = timed(lambda: napari_mvh.analyse(slide, device="cuda"))
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NAPARI_MVH_CACHE=cache):
        batch = analysing(copies(slide), device="cuda")
    print(
        f"lymph-node: slide of {analysis.tiles_analysed} tiles analysed in {seconds:.1f} s; {SLIDES} slides in "
        f"{batch['run_s']:.0f} s, at {batch['per_s']:,.0f} tiles/s, and {batch['started_per_s']:,.0f} after the first",
        flush=True,
    )


def main() -> None:
    print(torch.cuda.get_device_name(), f"and {os.cpu_count()} cores, torch {torch.__version__}")
    slide = Path(sys.argv[1]) if len(sys.argv) > 1 else made_slide("big")
    with tempfile.TemporaryDirectory() as work:
        os.environ["NAPARI_MVH_CACHE"] = work
        measure_lymph_node(slide)
        for settings in save_encoders(Path(work)):
            measure(settings, slide, Path(work))
    for method in ("mvh-snuffy", "snuffy", "mvh"):
        print(method, end=": ")
        score_bags(method, "cuda")


if __name__ == "__main__":
    main()

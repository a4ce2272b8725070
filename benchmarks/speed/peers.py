"""The peers' side. Runs in their environment."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.speed.jobs import peak_gb, rate, serve, timed

BATCH = 32


def tiled(path: str):
    import lazyslide
    from wsidata import open_wsi

    slide = open_wsi(path, store=None)
    lazyslide.pp.find_tissues(slide)
    lazyslide.pp.tile_tissues(slide, 224, mpp=0.5)
    return slide


def supply(path: str, workers: str) -> dict:
    from torch.utils.data import DataLoader

    loader = DataLoader(tiled(path).ds.tile_images(), BATCH, num_workers=int(workers))
    seconds, tiles = timed(lambda: sum(len(batch["image"]) for batch in loader))
    return {"tiles": tiles, "per_s": tiles / seconds}


def features(path: str, workers: str) -> dict:
    import lazyslide
    import timm
    import torch
    from torchvision.transforms import v2

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    normalise = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    options = {"transform": v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise])}
    options |= {"batch_size": BATCH, "num_workers": int(workers), "device": "cpu", "pbar": False}
    tiled(path)  # its first call imports and compiles, which is not the slide's cost
    seconds, found = timed(lambda: lazyslide.tl.feature_extraction(tiled(path), model, return_features=True, **options))
    return {"tiles": len(found), "per_s": len(found) / seconds, "peak_gb": peak_gb()}


def openvino(graph: str, side: str, tiles_per_run: str) -> dict:
    """Our exported graph, run as we run it: one stream for each core."""
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to its makers
    import openvino

    core, tiles = openvino.Core(), np.zeros((int(tiles_per_run), int(side), int(side), 3), np.uint8)
    model = core.read_model(graph)
    model.reshape(list(tiles.shape))
    compiled = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"})
    streams = [compiled.create_infer_request() for _ in range(compiled.get_property("NUM_STREAMS"))]
    with ThreadPoolExecutor(len(streams)) as pool:

        def run() -> None:
            list(pool.map(lambda stream: [stream.infer(tiles) for _ in range(8)], streams))

        return {"per_s": rate(run, 8 * len(streams) * len(tiles))}


if __name__ == "__main__":
    serve(supply, features, openvino)

"""Rebuild the quick look that `--fast` takes for `lymph-node`. About 30 minutes on one core.

It learns the model's own map, on the collages of training tiles that the model's encoder learned from.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.pcam_cohort import TILE_PX
from benchmarks.pcam_features import read_split, ready_encoder
from napari_mvh.encoders.runtimes.onnx_runner import INPUT_NAME
from napari_mvh.files import replacing
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.training.randomness import seeded
from scripts.build_graphs import without_notes
from scripts.lymph_node_encoder import MAP_SIDE, Collages

OUT = Path(__file__).parents[1] / "src/napari_mvh/bundled/lymph-node.look"
VIEWS_PER_TILE = 5
STEPS = 24_000
BATCH = 64
LAYERS = ((3, 32, 4, 4), (32, 48, 3, 2), (48, 48, 3, 1), (48, 64, 3, 2), (64, 64, 3, 1))
"""Each convolution's channels in and out, its kernel and its stride."""
MIDDLE_GREY = 170
GREY_SPREAD = 60


class Look(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, after, kernel, stride, padding=(kernel - stride + 1) // 2)
            for before, after, kernel, stride in LAYERS
        )
        self.head = nn.Conv2d(LAYERS[-1][1], 1, 1)

    def log_odds(self, tiles: torch.Tensor) -> torch.Tensor:
        """Of tumour, in every 16 px."""
        values = ((tiles.float() - MIDDLE_GREY) / GREY_SPREAD).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            values = convolution(values).relu()
        return self.head(values)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """The mean score of each tile's most suspicious quarter."""
        return nn.functional.avg_pool2d(self.log_odds(tiles).sigmoid(), MAP_SIDE // 2, stride=1).amax((1, 2, 3))


def lessons() -> tuple[torch.Tensor, torch.Tensor]:
    """Views of the training tiles, and the model's map of each."""
    members, tiles = read_split("train")
    collages = Collages(tiles, np.array([member.startswith("1/") for member in members]))
    encoder = ready_encoder(read_card(find_model("lymph-node")).identity)
    rng = np.random.default_rng(0)
    views = np.empty((VIEWS_PER_TILE * len(tiles), *tiles.shape[1:]), np.uint8)
    for index in range(len(views)):
        views[index] = collages.view(index % len(tiles), TILE_PX, rng)[0]
    features = np.concatenate([encoder.embed(batch) for batch in np.array_split(views, len(views) // BATCH)])
    maps = torch.from_numpy(features[:, -(MAP_SIDE**2) :]).reshape(-1, MAP_SIDE, MAP_SIDE).sigmoid()
    return torch.from_numpy(views), maps


def turned(batch: torch.Tensor, step: int) -> torch.Tensor:
    return (batch.transpose(1, 2) if step & 4 else batch).rot90(step, (1, 2)).contiguous()


def train(views: torch.Tensor, maps: torch.Tensor) -> Look:
    """Batch normalisation helps it learn, and is then folded into the convolutions."""
    network = Look()
    network.convolutions = nn.ModuleList(
        nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels)) for convolution in network.convolutions
    )
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS, pct_start=0.1)
    losses = []
    for step in range(STEPS):
        rows = torch.randint(len(views), (BATCH,))
        loss = nn.functional.binary_cross_entropy_with_logits(
            network.log_odds(turned(views[rows], step))[:, 0], turned(maps[rows], step)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rates.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            print(f"step {step}: loss {np.mean(losses[-1000:]):.3f}", flush=True)
    network.eval()
    network.convolutions = nn.ModuleList(nn.utils.fuse_conv_bn_eval(*pair) for pair in network.convolutions)
    return network


def save(network: Look) -> None:
    pair = torch.zeros((2, TILE_PX, TILE_PX, 3), dtype=torch.uint8)
    options = {"input_names": [INPUT_NAME], "dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},), "verbose": False}
    model = torch.onnx.export(network.half().float(), (pair,), dynamo=True, **options).model_proto
    with replacing(OUT) as temporary:
        temporary.write_bytes(without_notes(model))


def main() -> None:
    with seeded(0):
        save(train(*lessons()))


if __name__ == "__main__":
    main()

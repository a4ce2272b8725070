"""The quick look that `--fast` takes: five convolutions, which learn the encoder's own map on its training views."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.lymph_node.encoder import MAP_SIDE, Schedule, Student, optimise
from scripts.lymph_node.views import Views

LAYERS = ((3, 32, 4, 4), (32, 48, 3, 2), (48, 48, 3, 1), (48, 64, 3, 2), (64, 64, 3, 1))
"""Each convolution's channels in and out, its kernel and its stride."""
MIDDLE_GREY = 170
GREY_SPREAD = 60


class Look(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, after, kernel, stride, padding=(kernel - stride + 1) // 2), nn.BatchNorm2d(after)
            )
            for before, after, kernel, stride in LAYERS
        )
        self.head = nn.Conv2d(LAYERS[-1][1], 1, 1)

    def log_odds(self, pixels: Tensor) -> Tensor:
        """Of tumour, in every 16 px. `pixels` is (n, 3, side, side), from 0 to 255."""
        values = (pixels - MIDDLE_GREY) / GREY_SPREAD
        for convolution in self.convolutions:
            values = convolution(values).relu()
        return self.head(values)

    def forward(self, tiles: Tensor) -> Tensor:
        """The mean score of each tile's most suspicious quarter. `tiles` is (n, side, side, 3)."""
        scores = self.log_odds(tiles.float().permute(0, 3, 1, 2)).sigmoid()
        return functional.avg_pool2d(scores, MAP_SIDE // 2, stride=1).amax((1, 2, 3))

    def fold_normalisation(self) -> None:
        """Batch normalisation helps it learn, and then goes into the convolutions."""
        self.convolutions = nn.ModuleList(nn.utils.fuse_conv_bn_eval(*pair) for pair in self.eval().convolutions)


def train_look(encoder: Student, views: Views, schedule: Schedule) -> Look:
    look = Look().to(encoder.mean.device, memory_format=torch.channels_last)

    def loss_at(_step: int) -> Tensor:
        pixels, _ = views.batch(schedule.batch_size, schedule.side_px)
        with torch.no_grad():
            wanted = encoder(pixels).tumour.sigmoid()
        # It is cheap beside the encoder and the views, so it learns each batch in two orientations.
        pixels, wanted = (torch.cat([each, each.mT.flip(3)]) for each in (pixels, wanted))
        found = look.log_odds(255 * pixels.contiguous(memory_format=torch.channels_last))
        return functional.binary_cross_entropy_with_logits(found, wanted)

    optimise(look, schedule, loss_at)
    return look

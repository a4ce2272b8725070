"""The encoder's last lesson: where a deposit ends.

PatchCamelyon labels only a tile's centre, so the encoder learns to call all of a tile tumour, and draws borders too
wide. Shown a ninth of a tile at a time, it cannot be swayed by tumour nearby, and does tell the lymphocytes apart.
Those answers become labels for the whole tile.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scripts.lymph_node.encoder import CELL_PX, MAP_SIDE, Schedule, Student, label_loss, optimise
from scripts.lymph_node.pictures import TILE_PX, Label, Picture
from scripts.lymph_node.views import Views

_WINDOW_PX = TILE_PX // 3
_CLEAR_BY = 1.5
"""A place is normal if its log-odds are this far below 0, and below those of the tile's centre."""


@torch.no_grad()
def _with_normal_rim(encoder: Student, picture: Picture) -> Picture:
    is_rim = np.isin(picture.labels, [Label.NEAR_TUMOUR, Label.BESIDE_TUMOUR])
    tile = torch.from_numpy(picture.pixels).to(encoder.mean.device).permute(2, 0, 1) / 255
    windows = tile.unfold(1, _WINDOW_PX, _WINDOW_PX).unfold(2, _WINDOW_PX, _WINDOW_PX).movedim(0, 2).flatten(0, 1)
    cells = encoder(windows).tumour.reshape(3, 3, 2, 2).transpose(1, 2).reshape(1, 1, MAP_SIDE, MAP_SIDE)
    log_odds = functional.interpolate(cells, TILE_PX, mode="bilinear")[0, 0].cpu().numpy()
    centre = log_odds[_WINDOW_PX:-_WINDOW_PX, _WINDOW_PX:-_WINDOW_PX].max()
    is_normal = is_rim & (log_odds < min(0, centre) - _CLEAR_BY)
    return replace(picture, labels=np.where(is_normal, np.uint8(Label.NORMAL), picture.labels))


def tighten_borders(encoder: Student, pictures: Sequence[Picture], schedule: Schedule) -> None:
    """A copy of the encoder keeps it from forgetting all else, and so do frozen first layers and statistics."""
    earlier = copy.deepcopy(encoder.eval())
    views = Views(
        [
            _with_normal_rim(earlier, each) if each.source == "pcam" and Label.NEAR_TUMOUR in each.labels else each
            for each in pictures
        ],
        encoder.mean.device,
    )
    for early in (encoder.backbone.conv1, encoder.backbone.bn1, encoder.backbone.layer1):
        early.requires_grad_(False)

    def loss_at(_step: int) -> Tensor:
        pixels, labels = views.batch(schedule.batch_size, schedule.side_px)
        found = encoder(pixels)
        with torch.no_grad():
            before = earlier(pixels).tumour
        is_free = functional.avg_pool2d((labels[:, None] == Label.NORMAL).float(), CELL_PX) * (before > found.tumour)
        drift = ((1 - is_free) * (found.tumour - before).square()).mean()
        return label_loss(found, labels) + 0.02 * drift

    optimise(encoder, schedule, loss_at)

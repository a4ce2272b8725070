"""Grad-CAM over tiles."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_mvh.features.bag import Bag
from napari_mvh.models.network import SlideNetwork


def grad_cam(network: SlideNetwork, bag: Bag, class_index: int) -> Tensor:
    """Compute how much each tile pushes the aggregator towards the class, scaled from 0 to 1 within this slide."""
    with torch.no_grad():
        tiles = network.score(bag).tiles
        encoded = network.aggregator.encode(tiles)
    with torch.enable_grad():
        tokens = encoded.tokens.requires_grad_()
        pooled = network.aggregator.pool(replace(encoded, tokens=tokens), tiles)
        logits = network.aggregator.logits(pooled, network.head)
        others = torch.cat([logits[:class_index], logits[class_index + 1 :]])
        (gradient,) = torch.autograd.grad(logits[class_index] - others.logsumexp(0), tokens)
    activation = (tokens.detach() @ gradient.mean(0)).relu()
    return activation / activation.max().clamp_min(torch.finfo(activation.dtype).tiny)

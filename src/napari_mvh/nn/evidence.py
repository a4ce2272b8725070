"""From tiles' logits to evidence for each finding, and to a slide's logits."""

import torch
from torch import Tensor


def log_odds(logits: Tensor, findings: list[int]) -> Tensor:
    """(tiles, classes) logits to (tiles, findings) log-odds of each finding against all other classes."""
    if logits.shape[1] == 2:
        return (logits - logits.flip(1))[:, findings]
    own_class = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)[findings]
    other_classes = logits.unsqueeze(1).masked_fill(own_class, -torch.inf)  # (tiles, findings, classes)
    return logits[:, findings] - other_classes.logsumexp(2)


def best_tile_logits(evidence: Tensor, findings: list[int], classes: int) -> Tensor:
    """A slide's logits, if each finding is as sure as its best tile. A negative class gets 0."""
    logits = evidence.new_zeros(classes)
    logits[findings] = evidence.amax(0)
    return logits

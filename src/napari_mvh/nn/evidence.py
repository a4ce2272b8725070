"""Turns tile logits into evidence for each finding, and that evidence into slide logits."""

import torch
from torch import Tensor


def log_odds(logits: Tensor, findings: list[int]) -> Tensor:
    """Turn (tiles, classes) logits into the (tiles, findings) log-odds of each finding against all other classes."""
    if logits.shape[1] == 2:
        return (logits - logits.flip(1))[:, findings]
    own_class = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)[findings]
    other_classes = logits.unsqueeze(1).masked_fill(own_class, -torch.inf)  # (tiles, findings, classes)
    return logits[:, findings] - other_classes.logsumexp(2)


def best_tile_logits(evidence: Tensor, findings: list[int], classes: int) -> Tensor:
    """Return slide logits in which each finding has the log-odds of its best tile, and the negative class has 0."""
    logits = evidence.new_zeros(classes)
    logits[findings] = evidence.amax(0)
    return logits

"""The losses of DINO and SimCLR."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def dino_loss(
    teacher_views: Sequence[Tensor],
    student_views: Sequence[Tensor],
    teacher_temperature: float,
    student_temperature: float,
) -> Tensor:
    """The mean cross-entropy from the teacher's answer for one view to the student's for another.

    This is equation 3 of Caron et al. 2021. Each view is (tiles, prototypes) logits. The teacher's are already centred,
    and are the first of the student's views.
    """
    targets = [(view.detach() / teacher_temperature).softmax(1) for view in teacher_views]
    log_answers = [(view / student_temperature).log_softmax(1) for view in student_views]
    cross_entropies = [
        -(target * log_answer).sum(1).mean()
        for teacher_view, target in enumerate(targets)
        for student_view, log_answer in enumerate(log_answers)
        if student_view != teacher_view
    ]
    return torch.stack(cross_entropies).mean()


def nt_xent_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """The cross-entropy of picking each view's twin from all other views, by cosine similarity.

    This is equation 1 of Chen et al. 2020. Row i of `first` and of `second` are two views of tile i.
    """
    views = functional.normalize(torch.cat([first, second]), dim=1)
    itself = torch.eye(len(views), dtype=torch.bool, device=views.device)
    logits = (views @ views.T / temperature).masked_fill(itself, -torch.inf)
    twins = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(logits, twins)

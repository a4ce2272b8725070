from contextlib import suppress

import numpy as np
import torch

from napari_mvh.models.examples import Example
from napari_mvh.progress import finish
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import split_settings
from tests.helpers import planted_bag, problem_of


def training():
    bags = [planted_bag(np.random.default_rng(n), n % 2)[0] for n in range(8)]
    examples = [Example(str(n), str(n), n % 2, lambda bag=bag: bag) for n, bag in enumerate(bags)]
    settings = split_settings("abmil", [], {"epochs": 1, "tile_steps": 5, "batch_size": 1})
    return Fit(problem_of(), *settings, examples[:4], examples[4:]).run()


def test_a_training_and_its_caller_do_not_share_random_numbers():
    alone, _ = finish(training())
    torch.manual_seed(7)
    other, drawn = training(), []

    def disturb(_progress):
        drawn.append(torch.rand(()))
        with suppress(StopIteration):
            next(other)

    disturbed, _ = finish(training(), disturb)
    torch.testing.assert_close(disturbed.state_dict(), alone.state_dict(), rtol=0, atol=0)
    torch.manual_seed(7)
    assert drawn == [torch.rand(()) for _ in drawn]

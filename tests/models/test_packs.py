"""Small bags that go through a network together get what each would get alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_mvh.features.bag import Bag
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.registry import method_class
from tests.helpers import planted_bag, problem_of


def test_the_default_follows_the_cohort_but_not_against_the_users_wish():
    short = replace(problem_of(), typical_tiles=7, has_coordinates=False)
    default = method_class("mvh-snuffy")()
    assert default.suited_to(replace(short, has_coordinates=True)) == default
    assert default.suited_to(replace(short, typical_tiles=400)) == default
    own = method_class("mvh-snuffy")(tile_vote=0.5, width=128).suited_to(short)
    assert (own.tile_guidance, own.plain_vote, own.tile_vote, own.width) == (False, 0.75, 0.5, 128)


@pytest.mark.parametrize("negative", [0, None])
@pytest.mark.parametrize("method", ["mvh-snuffy", "mvh", "slide-vit", "abmil", "gated-abmil", "mean", "clam-mb"])
def test_a_pack_changes_no_bags_answer(method, negative):
    torch.manual_seed(0)
    own = {"top_tiles": 4, "random_tiles": 5, "depth": 2} if method == "mvh-snuffy" else {}
    network = SlideNetwork(method_class(method)(plain_vote=0.5, **own), problem_of(3, negative)).eval()
    torch.nn.init.normal_(network.tile_classifier.own.linear.weight)
    rng = np.random.default_rng(0)
    bags = [planted_bag(rng, 1, side)[0] for side in (2, 7, 3, 5)]
    bags.append(Bag(bags[0].features[:1]))
    scored = [network.score(bag) for bag in bags]
    together = network.aggregate_together([each.tiles for each in scored])
    mixed = network.mix(together.logits, together.plain_logits, torch.stack([each.vote_logits for each in scored]))
    alone = [network(network.score(bag)) for bag in bags]
    torch.testing.assert_close(together.logits, torch.stack([each.bag_logits for each in alone]), atol=1e-5, rtol=0)
    torch.testing.assert_close(mixed, torch.stack([each.log_probabilities for each in alone]), atol=1e-5, rtol=0)

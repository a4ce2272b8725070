"""Parameters of the aggregator and head under the preset `paper`, against counts from the authors' layer sizes."""

import pytest
import torch

from napari_mvh.models.network import SlideNetwork
from napari_mvh.training.settings import split_settings
from tests.helpers import problem_of


def parameters(method, feature_width, presets=("paper",), **values):
    with torch.device("meta"):
        network = SlideNetwork(split_settings(method, presets, values)[0], problem_of(width=feature_width))
    return sum(weights.numel() for part in (network.aggregator, network.head) for weights in part.parameters())


@pytest.mark.parametrize(
    ("method", "feature_width", "count"),
    [
        ("mean", 1024, 2_050),
        ("max", 1024, 2_050),
        ("clam-sb", 1024, 790_791),
        ("clam-mb", 1024, 791_048),
        ("transmil", 1024, 2_672_146),
        ("dtfd-maxs", 1024, 789_254),
        ("dtfd-maxmins", 1024, 789_254),
        ("dtfd-afs", 1024, 789_254),
        ("s4mil", 1024, 1_085_954),
        ("mambamil", 1024, 4_227_843),
        ("kat", 1024, 3_417_858),
        ("hipt", 192, 595_011),
        ("snuffy", 512, 3_154_434),  # the head's two outputs stand for the paper's two classifiers of one output
    ],
)
def test_the_count_is_exact(method, feature_width, count):
    assert parameters(method, feature_width) == count


@pytest.mark.parametrize(
    ("method", "feature_width", "head_inputs", "count"),
    [
        ("abmil", 1024, 500, 577_258),
        ("gated-abmil", 1024, 500, 641_386),
        ("dsmil", 1024, 1024, 149_762),
        ("dsmil", 512, 512, 83_202),
    ],
)
def test_the_count_is_exact_but_for_the_second_logit(method, feature_width, head_inputs, count):
    assert parameters(method, feature_width) == count + head_inputs + 1


@pytest.mark.parametrize(
    ("method", "feature_width", "count"),
    [
        ("mvh", 1536, 256e6),
        ("slide-mowe", 1536, 256e6),
        ("slide-vit", 1536, 86e6),
        ("slide-ghs", 1536, 86e6),
        ("longnet", 1536, 86e6),
        ("gigapath", 1536, 86.3e6),
        ("dgmil", 768, 594e3),
    ],
)
def test_the_count_agrees_with_a_rounded_one(method, feature_width, count):
    assert parameters(method, feature_width) == pytest.approx(count, rel=0.006)


def test_settings_override_the_preset_which_can_itself_be_given_as_a_setting():
    assert parameters("clam-sb", 1024, (), preset="paper", attention_width=384) == 922_247
    assert parameters("mvh", 1536, ["vit-b"]) == parameters("mvh", 1536)

"""A GPU that PyTorch sees but has no code for. Its answers are stood in for, since no such GPU is at hand."""

import pytest
import torch

from napari_mvh.encoders.runtimes.devices import choose_device, why_not_on_the_gpu
from napari_mvh.errors import SettingsError


@pytest.mark.parametrize(("gpus", "chosen"), [([(6, 1)], "cpu"), ([(6, 1), (8, 6)], "cuda:1"), ([(12, 1)], "cuda")])
def test_auto_passes_over_a_gpu_that_is_too_old(monkeypatch, gpus, chosen):
    for name, answer in {
        "is_available": lambda: True,
        "device_count": lambda: len(gpus),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"],
        "get_device_capability": gpus.__getitem__,
        "get_device_name": lambda _: "GTX 1080",
    }.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    assert str(choose_device()) == chosen
    assert ("GTX 1080, compute capability 6.1" in why_not_on_the_gpu()) == (chosen == "cpu")
    if chosen != "cuda":
        with pytest.raises(SettingsError, match=r"from 7\.5 on"):
            choose_device("cuda")

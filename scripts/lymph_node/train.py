"""Train the networks of `lymph-node`: an encoder without each fold, one on all cases, and the quick look.

    python -m scripts.lymph_node.train [FOLD...]

Each takes about four minutes on an H100, and a day on a CPU. It skips the encoders that the work folder has already.
"""

import sys
from collections.abc import Sequence

import timm
import torch
from safetensors.torch import save_file
from torch import nn
from transformers import Dinov2Model

from benchmarks import atlas
from benchmarks.folders import WORK
from scripts.lymph_node.borders import tighten_borders
from scripts.lymph_node.encoder import Schedule, Student, Teacher, train
from scripts.lymph_node.pictures import Picture, all_pictures
from scripts.lymph_node.quick_look import train_look
from scripts.lymph_node.views import Views

FOLDER = WORK / "lymph-node"
ALL = "all"
TEACHER = Schedule(steps=1500, batch_size=192, learning_rate=1e-4, mining_rounds=2)
STUDENT = Schedule(steps=3500, batch_size=384, learning_rate=2e-3, mining_rounds=4)
BORDERS = Schedule(steps=700, batch_size=40, learning_rate=1e-4, mining_rounds=0)
LOOK = Schedule(steps=1500, batch_size=384, learning_rate=6e-3, mining_rounds=0)


def save(network: nn.Module, name: str) -> None:
    weights = {key: value.half() if value.is_floating_point() else value for key, value in network.state_dict().items()}
    FOLDER.mkdir(parents=True, exist_ok=True)
    save_file({key: value.contiguous().cpu() for key, value in weights.items()}, FOLDER / f"{name}.safetensors")


def train_fold(fold: str, pictures: Sequence[Picture], student: Student, teacher: Teacher) -> None:
    """Each fold has a teacher of its own, which must not see the held-out cases either."""
    torch.manual_seed(0)
    pictures = [each for each in pictures if each.case not in atlas.FOLDS.get(fold, ())]
    views = Views(pictures, student.mean.device)
    train(teacher, views, TEACHER)
    train(student, views, STUDENT, teacher)
    if fold == ALL:
        save(train_look(student, views, LOOK), "quick-look")
    tighten_borders(student, pictures, BORDERS)
    save(student, f"encoder-{fold}")


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    pictures = all_pictures()
    for fold in sys.argv[1:] or [ALL, *atlas.FOLDS]:
        if not (FOLDER / f"encoder-{fold}.safetensors").exists():
            student = Student(timm.create_model("resnet18.a1_in1k", pretrained=True))
            teacher = Teacher(Dinov2Model.from_pretrained("facebook/dinov2-small"))
            train_fold(fold, pictures, student.to(device), teacher.to(device))


if __name__ == "__main__":
    main()

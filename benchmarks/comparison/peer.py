"""torchmil's models, trained on our folds with our optimiser settings and our rule for the epoch."""

import copy
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.folders import WORK
from napari_mvh.models.examples import Example
from napari_mvh.models.tasks.calibration import calibrated_loss, fit_calibration
from napari_mvh.progress import Progress, Steps, finish
from napari_mvh.results.evaluation.trials import TrialFacts, TrialResult
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.training.training_tiles import feature_statistics
from napari_mvh.workflows.study.compare.trial import Trial

FOLDER = Path(os.environ.get("NAPARI_MVH_TORCHMIL") or WORK / "comparison" / "torchmil-package")

# torchmil's defaults, but for TransMIL, which has the size of ours: its 256 landmarks outnumber any lung slide's tiles.
MODELS = {
    "abmil": ("ABMIL", {}),
    "dsmil": ("DSMIL", {}),
    "transmil": ("TransMIL", {"att_dim": 128, "n_landmarks": 32}),
}


def install() -> None:
    if not (FOLDER / "torchmil").exists():
        options = ["--quiet", "--no-deps", "--target", FOLDER, "--requirement", Path(__file__).with_name("peers.txt")]
        subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)


def job(method: str, trial: Trial) -> Steps[TrialResult]:
    yield Progress(f"torchmil's {method}")
    return train_and_predict(method, (trial.fit.training, trial.fit.validation, trial.test), trial.fit.settings)


def train_and_predict(method: str, parts: Sequence[Sequence[Example]], settings: TrainingSettings) -> TrialResult:
    """`parts` are the training, validation and test slides of a task with two classes."""
    sys.path.append(str(FOLDER))
    from torchmil import models

    mean, std = finish(feature_statistics(parts[0], ""))
    training, validation, test = (
        [torch.from_numpy((example.load().features - mean) / std).float()[None] for example in part] for part in parts
    )
    targets, labels = (np.array([example.label for example in part]) for part in parts[:2])
    torch.manual_seed(settings.seed)
    model = getattr(models, MODELS[method][0])(in_shape=mean.shape, **MODELS[method][1])
    optimiser = torch.optim.AdamW(model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
    steps = math.ceil(len(training) / settings.batch_size)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.epochs * steps)

    @torch.no_grad()
    def logits(bags: Sequence[torch.Tensor]) -> np.ndarray:
        return np.array([(0, model.eval().predict(bag, return_inst_pred=False).item()) for bag in bags])

    start, cpu_start, best_loss, kept = time.perf_counter(), time.process_time(), math.inf, 0
    for epoch in range(1, settings.epochs + 1):
        model.train()
        for batch in torch.randperm(len(training)).split(settings.batch_size):
            optimiser.zero_grad()
            for row in batch.tolist():
                _, losses = model.compute_loss(torch.tensor([targets[row]]), training[row])
                (sum(losses.values()) / len(batch)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        if (loss := calibrated_loss(logits(validation), labels)) < best_loss:
            best_loss, kept, best = loss, epoch, copy.deepcopy(model.state_dict())
        if 0 < settings.patience <= epoch - kept:
            break
    model.load_state_dict(best)
    calibration = fit_calibration(logits(validation), labels)
    seconds, cpu_seconds, start = time.perf_counter() - start, time.process_time() - cpu_start, time.perf_counter()
    probabilities = calibration.apply(logits(test))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    facts = TrialFacts(parameters, epoch, kept, seconds, cpu_seconds, 0, time.perf_counter() - start)
    return TrialResult(facts, probabilities, probabilities.argmax(1), np.zeros(len(test), bool))

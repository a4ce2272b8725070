"""Drafts a paper's methods paragraph from what a study did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from napari_mvh.features.bag import is_slide_encoder
from napari_mvh.models.card import ModelCard
from napari_mvh.results.evaluation.figures import RESAMPLES
from napari_mvh.results.reports import references


@dataclass
class Draft:
    sentences: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)

    def cite(self, *works: str) -> str:
        self.references += [work for work in works if work not in self.references]
        return f" [{', '.join(str(self.references.index(work) + 1) for work in works)}]" if works else ""

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def draft_methods(card: ModelCard, metrics: Mapping[str, Any]) -> Draft:
    """Write the draft. `metrics` must come from a training, since an evaluation's lack the study's facts."""
    draft = Draft()
    study, training = metrics["study"], metrics["training"]
    method = card.method.method
    named = study["names_patients"]
    apart = "no patient was on two sides" if named else "patients were not identified, so one may be on two sides"
    draft.sentences += [
        f"We studied {_cohort(study, named)} with napari-mvh {version('napari-mvh')}.",
        _features(card),
        f"The multiple-instance model {method}{draft.cite(*references.of_method(method))} was trained on each "
        f"{'patient' if study['patient_bags'] else 'slide'}'s tiles to predict '{study['target']}', "
        f"with AdamW{draft.cite(references.ADAMW)} (learning rate {training['learning_rate']:g}, batches of "
        f"{training['batch_size']}, at most {training['epochs']} epochs, seed {training['seed']}).",
        *_voters(card, draft),
        f"Performance was estimated on held-out slides, in {study['scheme']}; {apart}.",
        f"The epoch, the calibration and all thresholds were chosen on {study['validation']}.",
        _answers(card, draft),
        f"95% confidence intervals came from {RESAMPLES:,} bootstrap resamples{draft.cite(references.BOOTSTRAP)} "
        f"of the {metrics['resampled'] if named else 'slides'}.",
    ]
    if len(metrics["by_fold"]) > 1:
        draft.sentences.append(
            f"Near chance, the interval of the {card.task.primary_metric.title} was widened by up to √2 for the "
            "dependence between folds. The final model averages the folds' networks."
        )
    if metrics["site_alone"] is not None:
        draft.sentences.append(
            f"Since a hospital can be recognised in its slides{draft.cite(references.SITES)}, we also measured how "
            "well the site alone predicted the target."
        )
    if "external" in metrics:
        external = _cohort(metrics["external"], study["external_names_patients"])
        draft.sentences.append(f"The final model was then tested unchanged on an external cohort of {external}.")
    return draft


def _cohort(counts: Mapping[str, Any], names_patients: bool) -> str:
    return f"{counts['slides']} slides" + f" from {counts['patients']} patients" * names_patients


def _voters(card: ModelCard, draft: Draft) -> list[str]:
    method = card.method.settings()
    tiles = "a ridge model of the mean feature" if card.task.is_score else "a classifier of single tiles"
    if card.task.is_of_patients and method.tile_training == "self-training":
        tiles += ", refitted at the end with the validation patients"
    parts = [f"{tiles} (weight {method.tile_vote:.2g})"] if method.tile_vote else []
    if method.plain_vote:
        weight = method.plain_vote * (1 - method.tile_vote)
        parts.append(f"plain attention pooling{draft.cite(*references.of_method('abmil'))} (weight {weight:.2g})")
    return [f"Its answer was averaged with that of {', and of '.join(parts)}."] if parts else []


def _features(card: ModelCard) -> str:
    if (feature_spec := card.feature_spec) is None:
        source = card.extractor or "[name the encoder, and the tiles' size]"
        unit = "slide" if is_slide_encoder(card.extractor) else "tile"
        return f"Each {unit} was represented by {card.feature_width} features from {source}."
    adapted = ", adapted to these tissues" * (feature_spec.adapter is not None)
    return (
        f"Tissue was cut into tiles of {feature_spec.tile_px} pixels at {feature_spec.tile_mpp:g} µm a pixel, each "
        f"represented by {card.feature_width} features from {feature_spec.encoder} [cite it]{adapted}."
    )


def _answers(card: ModelCard, draft: Draft) -> str:
    task, rule = card.task, card.rule
    if task.is_of_patients:
        return (
            "The loss was the likelihood of proportional hazards. Discrimination was measured by patient, as Harrell's "
            f"concordance{draft.cite(references.HARRELL)}. Patients were split at the validation patients' median, "
            f"and the groups compared by Kaplan-Meier curves{draft.cite(references.KAPLAN_MEIER)}, the log-rank test "
            f"and an unadjusted Cox model{draft.cite(references.COX)} with Wald's interval."
        )
    rate = f"{100 * (rule.error_rate or 0):g}%"
    if not task.has_probabilities:
        return f"Estimates were given conformal ranges{draft.cite(references.CONFORMAL)} for an error rate of {rate}."
    text = (
        f"Probabilities were calibrated by Platt scaling{draft.cite(references.PLATT)}, and verdicts marked as "
        f"uncertain by class-conditional conformal prediction{draft.cite(references.CONFORMAL)} at {rate}."
    )
    if rule.operating_point is not None:
        text += f" The threshold was set for a sensitivity of {100 * rule.operating_point.sensitivity:g}%."
    return text

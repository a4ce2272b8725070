"""Subtyping: which kind of disease does the slide show? Any part of the tissue may give evidence."""

from napari_mvh.models.tasks.classification import Classification

EVIDENCE_PREFIX = "evidence for "


class Subtyping(Classification):
    kind = "subtyping"

    @property
    def purpose(self) -> str:
        return f"Tells {' from '.join(self.classes)}"

    @property
    def introduction(self) -> str:
        text = "No label is taken as negative, so the model tells subtypes apart and does not look for lesions."
        return text + "".join(f" Sensitivity refers to '{self.classes[index]}'." for index in self.positives)

    def roi_class(self, class_name: str) -> str:
        # A subtyper has not been trained on normal tissue, so its regions must not be presented as lesions.
        return EVIDENCE_PREFIX + class_name

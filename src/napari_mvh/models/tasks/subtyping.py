"""Subtyping: which kind of disease does the slide show? Any part of it may tell."""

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
        return text + "".join(f" Sensitivity is that for '{self.classes[index]}'." for index in self.positives)

    def roi_class(self, class_name: str) -> str:
        # A subtyper was never taught what normal tissue is, so its regions are not lesions.
        return EVIDENCE_PREFIX + class_name

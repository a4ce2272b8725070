"""Recognises the patients and slides that a model or adapter was trained on, without storing their names."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from napari_mvh.cohorts.names import base_name, name_key
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.settings import Settings

_PATIENT, _NAME, _CONTENT = "\0patient:", "\0name:", "\0content:"
"""The prefixes of the hashed texts. The hash of a prefix alone records that there are hashes of that kind."""
_UNMARKED = ""
"""Files of release 0.1 hash patients and slide names without a prefix."""


class KnownAs(NamedTuple):
    """Everything by which one slide can be recognised."""

    name: str
    patient: str = ""
    """The patient, as the label table spells it."""
    contents: Sequence[str] = ()
    """The slide key, and the key of its feature file if it has one."""


class SeenPatients(Settings):
    """Salted hashes of the patients and slides that a model or an adapter learned from."""

    salt: str = ""
    hashes: tuple[str, ...] = ()

    @classmethod
    def of(cls, slides: Sequence[KnownAs], earlier: "SeenPatients | None" = None) -> "SeenPatients":
        texts = {
            _PATIENT: [identifier_key(slide.patient) for slide in slides if slide.patient],
            _NAME: [name for names in _distinctive_names(slides) for name in names],
            _CONTENT: [key for slide in slides for key in slide.contents],
        }
        return (earlier or cls())._with(kind + text for kind, own in texts.items() if own for text in ("", *own))

    def including(self, slides: Sequence[KnownAs]) -> "SeenPatients":
        """Return a copy that also recognises these slides, by their contents alone."""
        return self._with([_CONTENT, *(_CONTENT + key for slide in slides for key in slide.contents)])

    def _with(self, texts: Iterable[str]) -> "SeenPatients":
        salt = self.salt or secrets.token_hex(16)
        return SeenPatients(salt=salt, hashes=tuple(sorted({*self.hashes, *(_salted(salt, text) for text in texts)})))

    @property
    def knows_contents(self) -> bool:
        return _salted(self.salt, _CONTENT) in self.hashes

    def among(self, slides: Sequence[KnownAs]) -> list[bool]:
        """Return, for each slide, whether it or its patient was used in training.

        Slide names are compared only if patients cannot be, because two labs may both have a slide 001.
        """
        hashes = set(self.hashes)

        def any_in(kind: str, texts: Iterable[str]) -> bool:
            return any(_salted(self.salt, kind + text) in hashes for text in texts if text)

        knows_patients = _salted(self.salt, _PATIENT) in hashes
        return [
            any_in(_CONTENT, slide.contents)
            or any_in(_PATIENT, [identifier_key(slide.patient)])
            or (not (knows_patients and slide.patient) and any_in(_NAME, names))
            or any_in(_UNMARKED, [slide.patient, *names])
            for slide, names in zip(slides, _distinctive_names(slides), strict=True)
        ]


def _distinctive_names(slides: Sequence[KnownAs]) -> list[set[str]]:
    """Return each slide's name with its folders, and also without them unless that is shared, as by P1/HE and P2/HE."""
    counts = Counter(base_name(name) for name in {name_key(slide.name) for slide in slides})
    return [
        {name_key(slide.name), *([base_name(slide.name)] if counts[base_name(slide.name)] == 1 else [])}
        for slide in slides
    ]


def _salted(salt: str, name: str) -> str:
    return hashlib.sha256(f"{salt}{name.strip().casefold()}".encode(errors="replace")).hexdigest()[:16]

"""Recognises the patients and slides that a model or adapter was trained on."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import Field

from napari_mvh.cohorts.names import base_name, name_key
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.settings import Settings
from napari_mvh.text import counted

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
    """What a model or an adapter learned from.

    Anyone can find a short identifier from its hash by trying them all. So `salt` and `identifiers` are never dumped,
    and only `private_records` writes them.
    """

    contents: tuple[str, ...] = ()
    """Digests of the slides' contents, which say nothing to someone who lacks the slides."""
    salt: str = Field("", exclude=True, repr=False)
    identifiers: tuple[str, ...] = Field((), alias="hashes", exclude=True, repr=False)
    """Salted hashes of patients and slide names. Those in the files of releases 0.1 and 0.2 cover contents too."""

    @classmethod
    def of(cls, slides: Sequence[KnownAs], earlier: "SeenPatients | None" = None) -> "SeenPatients":
        texts = {
            _PATIENT: [identifier_key(slide.patient) for slide in slides if slide.patient],
            _NAME: [name for names in _distinctive_names(slides) for name in names],
        }
        known = (earlier or cls()).including(slides)
        salt = known.salt or secrets.token_hex(16)
        hashes = {_salted(salt, kind + text) for kind, own in texts.items() if own for text in ("", *own)}
        return cls(contents=known.contents, salt=salt, identifiers=tuple(sorted({*known.identifiers, *hashes})))

    def including(self, slides: Sequence[KnownAs]) -> "SeenPatients":
        """Return a copy that also recognises these slides, by their contents alone."""
        digests = {_salted("", _CONTENT + key) for slide in slides for key in slide.contents if key}
        return self.model_copy(update={"contents": tuple(sorted({*self.contents, *digests}))})

    @property
    def hashes(self) -> tuple[str, ...]:
        """All the digests by which a slide can be recognised."""
        return self.contents + self.identifiers

    @property
    def knows_contents(self) -> bool:
        return bool(self.contents) or self._knows(_CONTENT)

    def among(self, slides: Sequence[KnownAs]) -> list[bool]:
        """Return, for each slide, whether it or its patient was used in training.

        Slide names are compared only if patients cannot be, because two labs may both have a slide 001.
        """
        hashes, contents = set(self.identifiers), set(self.contents)

        def any_in(kind: str, texts: Iterable[str]) -> bool:
            return any(_salted(self.salt, kind + text) in hashes for text in texts if text)

        knows_patients = self._knows(_PATIENT)
        found = [
            any(_salted("", _CONTENT + key) in contents for key in slide.contents)
            or any_in(_CONTENT, slide.contents)
            or any_in(_PATIENT, [identifier_key(slide.patient)])
            or (not (knows_patients and slide.patient) and any_in(_NAME, names))
            or any_in(_UNMARKED, [slide.patient, *names])
            for slide, names in zip(slides, _distinctive_names(slides), strict=True)
        ]
        patients = [identifier_key(slide.patient) for slide in slides]
        learned = {patient for patient, is_seen in zip(patients, found, strict=True) if is_seen and patient}
        return [is_seen or patient in learned for patient, is_seen in zip(patients, found, strict=True)]

    def unchecked(self, slides: Sequence[KnownAs], learner: str = "model") -> list[str]:
        """Return a warning if `among` cannot tell whether these slides' patients were used in training."""
        lacking = "Shared patients could not be ruled out, and would inflate the metrics:"
        if not self.hashes:
            return [f"{lacking} the {learner} holds no record of its training slides, so nothing was compared."]
        if not self.identifiers:
            cause = f"the private record of the {learner}'s training patients was not found"
            return [f"{lacking} {cause}, so only the slides' contents were compared."]
        if not self._knows(_PATIENT) and self._knows(_NAME):
            return [f"{lacking} the {learner} was trained without a column of patients, so only slides were compared."]
        if unnamed := sum(not slide.patient for slide in slides):
            return [f"{lacking} the table names no patient for {counted(unnamed, 'slide')}."]
        return []

    def _knows(self, kind: str) -> bool:
        return _salted(self.salt, kind) in self.identifiers


def _distinctive_names(slides: Sequence[KnownAs]) -> list[set[str]]:
    """Return each slide's name with its folders, and also without them unless that is shared, as by P1/HE and P2/HE."""
    counts = Counter(base_name(name) for name in {name_key(slide.name) for slide in slides})
    return [
        {name_key(slide.name), *([base_name(slide.name)] if counts[base_name(slide.name)] == 1 else [])}
        for slide in slides
    ]


def _salted(salt: str, name: str) -> str:
    return hashlib.sha256(f"{salt}{name.strip().casefold()}".encode(errors="replace")).hexdigest()[:16]

"""The stains that a case's table tells apart, and the names that labs have for them."""

import re
from collections.abc import Collection
from enum import StrEnum


class Stain(StrEnum):
    HE = "H&E"
    CYTOKERATIN = "cytokeratin"
    OTHER = "other stain"


_GAP = r"[-_ .]?"
_KERATIN = r"(?:[cz]yto|cito)[-_ ]?(?:k|qu)[eé]ratin[aes]?"
_ANY_KERATIN = rf"(?:{_KERATIN}|keratin|ck|krt)"
_SPELLINGS = (
    # Each has a stain, whether it can mean nothing else, and a pattern. The first that fits is taken.
    (Stain.CYTOKERATIN, True, rf"(?:{_ANY_KERATIN}{_GAP})?(?:ae{_GAP}1[-_ /+&:]*(?:ae{_GAP})?3|mnf(?:{_GAP}116)?)"),
    (Stain.CYTOKERATIN, True, rf"(?:{_ANY_KERATIN}{_GAP})?cam{_GAP}5[-_ .,]?2"),
    (Stain.CYTOKERATIN, True, rf"pan{_GAP}{_ANY_KERATIN}|{_ANY_KERATIN}{_GAP}pan"),
    # Breast carcinomas have keratins 7, 8, 18 and 19. Most lack the others, whose negative would mislead.
    (Stain.CYTOKERATIN, False, rf"{_ANY_KERATIN}{_GAP}(?:8[-_ /+&]?18|7|8|18|19)"),
    (Stain.OTHER, False, rf"{_ANY_KERATIN}(?:{_GAP}(?:5[-_ /+&.]?(?:6|14)|[4-69]|[12]\d|903|hmw)|\d+)"),
    (Stain.OTHER, True, rf"hmw{_GAP}{_ANY_KERATIN}|34{_GAP}(?:b|β|beta)e12|control|ctrl"),
    (Stain.OTHER, True, rf"{_ANY_KERATIN}{_GAP}(?:neg(?:ative)?|pos(?:itive)?)"),  # These may be controls.
    (Stain.CYTOKERATIN, True, _KERATIN),
    (Stain.CYTOKERATIN, False, "p?ck|keratin|lu-?5|kl-?1"),
    (Stain.HE, True, r"h ?[&+] ?e|h[aä]?e?matoxylin(?:[-_ &+]|and)*eosin"),
    (Stain.HE, False, r"h[-_ .]?e|hes|h_?(?:n|and)_?e|h and e|hps"),
    (Stain.OTHER, True, rf"her{_GAP}2(?:{_GAP}neu)?|ki{_GAP}67|gata{_GAP}3|sox{_GAP}10|ttf{_GAP}1|hmb{_GAP}45"),
    (Stain.OTHER, True, rf"melan{_GAP}a|e{_GAP}cad(?:herin)?|pd{_GAP}l1|d2-40|giemsa|trichrome|vimentin"),
    (Stain.OTHER, False, r"cd-?\d{1,3}a?|er|pg?r|ema|sma|lca|pas|p(?:16|40|53|63)|s-?100|mib-?1"),
)
STAIN_PATTERN = "|".join(f"(?P<stain{place}>{pattern})" for place, (_, _, pattern) in enumerate(_SPELLINGS))
_STAIN_WORD = re.compile(rf"(?<![^\W_])(?:{STAIN_PATTERN})(?![^\W_])", re.IGNORECASE)
_UNNAMED_STAIN = re.compile(r"\b(?:other|special|ihc|immun\w*)\b", re.IGNORECASE)


def stain_matched(match: re.Match[str]) -> tuple[Stain, bool]:
    """Return the stain that `STAIN_PATTERN` has found, and whether that word can mean nothing else."""
    return next((stain, is_clear) for n, (stain, is_clear, _) in enumerate(_SPELLINGS) if match[f"stain{n}"])


def stain_among(stains: Collection[Stain]) -> Stain | None:
    """Return what several words say together. A double stain is another stain, and H&E beside one says nothing."""
    if len(set(stains)) > 1:
        return None if Stain.HE in stains else Stain.OTHER
    return next(iter(stains), None)


def stain_called(text: str) -> Stain | None:
    """Return the stain that a cell in a column of stains names, or None if it is not understood."""
    if stains := [stain_matched(match)[0] for match in _STAIN_WORD.finditer(text)]:
        return stain_among(stains)
    return Stain.OTHER if _UNNAMED_STAIN.search(text) else None

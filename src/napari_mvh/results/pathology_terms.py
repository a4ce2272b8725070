"""Understanding the words that pathologists use for deposits, conclusions and stages."""

import re

from napari_mvh.cohorts.spelling import label_key
from napari_mvh.models.size_rules import Category

ANY_DEPOSIT = frozenset(Category) - {Category.NEGATIVE}
_NO_DEPOSIT = frozenset({Category.NEGATIVE})
_METASTASIS = r"met(s|a|asta(sis|ses|se|sen|tic))?"
_TUMOUR = rf"(({_METASTASIS}|tumors?|(adeno)?carcinoma|cancer|deposits?|malignan(t|cy)|invasive|ductal|lobular) ?)+"
_DEPOSITS = {
    rf"macro( ?{_METASTASIS})?( {_TUMOUR})?": frozenset({Category.MACROMETASTASIS}),
    rf"micro( ?{_METASTASIS})?( {_TUMOUR})?": frozenset({Category.MICROMETASTASIS}),
    r"itcs?|isolated (tumor )?cells?( clusters?)?": frozenset({Category.ISOLATED_TUMOUR_CELLS}),
    _TUMOUR: ANY_DEPOSIT,
}
_NEGATIVE = re.compile(
    rf"normal( tissue)?|neg(ative)?|benign|reactive|healthy|none|clear|tumor free|uninvolved"
    rf"|(no( evidence of)?|negative for|free of|without) {_TUMOUR}( ?(found|seen|identified))?"
)
_POSITIVE = re.compile(rf"pos(itive)?( for {_TUMOUR})?|involved")
_STAGE = re.compile(
    r"(?<![a-z])(?P<prefix>[yr]{0,2})[pc]?n ?(?P<number>[0-3])(?P<letter>[abc](?![a-z]))? ?(?P<suffix>\(? ?(i ?\+|mi))?"
)
_STAGE_OF_SUFFIX = {("0", "+"): "pN0(i+)", ("1", "i"): "pN1mi"}
_LONGEST = 120
"""Longer texts are no terms, and would only slow the patterns down."""


def _words(text: str) -> str:
    return " ".join(re.sub(r"[-_*]", " ", label_key(text[:_LONGEST])).split())


def deposit_named(class_name: str) -> frozenset[Category] | None:
    """Return the categories that a class such as "Micrometastasis" or "Tumor: Invasive" allows, if it is a deposit."""
    words = _words(class_name.partition(":")[0])
    return next((allowed for pattern, allowed in _DEPOSITS.items() if re.fullmatch(pattern, words)), None)


def _stage_in(text: str) -> re.Match[str] | None:
    return _STAGE.search(re.sub(r"(?<=\d)(?=[yr]?[pc]?n)", " ", text.casefold()))


def stage_named(text: str) -> str | None:
    """Return the stage in a text, without the prefixes and suffixes that do not change it: ypN1a(sn) is pN1."""
    if (found := _stage_in(text)) is None:
        return None
    return _STAGE_OF_SUFFIX.get((found["number"], (found["suffix"] or "")[-1:]), f"pN{found['number']}")


def modifiers_named(text: str) -> frozenset[str]:
    """Return what a text adds to its stage: ypN1a(sn) adds "y", "a" and "sn"."""
    if (found := _stage_in(text)) is None:
        return frozenset()
    return frozenset([*found["prefix"], *(found["letter"] or ""), *re.findall(r"\bsn\b", found.string)])


def categories_allowed(conclusion: str) -> frozenset[Category] | None:
    """Return the categories that agree with a conclusion, or None if it is not understood.

    Only its first phrase has to be understood, but a negative one must not go on to name a deposit.
    """
    first, *rest = re.split(r"[;,.(:]", conclusion)
    if stage := stage_named(conclusion):
        return frozenset({Category(min(("pN0", "pN0(i+)", "pN1mi", stage).index(stage), Category.MACROMETASTASIS))})
    if _NEGATIVE.fullmatch(_words(first)):
        names_a_deposit = any(deposit_named(word) for phrase in rest for word in phrase.split())
        return None if names_a_deposit else _NO_DEPOSIT
    return ANY_DEPOSIT if _POSITIVE.fullmatch(_words(first)) else deposit_named(first)

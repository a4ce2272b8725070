"""Reading the block, level and stain in slides' names, such as `H27-1_A1_L2_HE` and `S23-17 A1-2 AE1AE3`.

Slides of one block count their nodes once, so a wrong block lowers a count. Names are therefore joined only if they
are the same in all but their levels, their stains and what a scanner has added after those.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from napari_mvh.cohorts.sections import Section
from napari_mvh.cohorts.spelling import identifier_key, plain_signs
from napari_mvh.cohorts.stains import STAIN_PATTERN, Stain, stain_among, stain_matched

_WORD = re.compile(
    r"""(?:
        (?P<noise>\d{4}-\d\d-\d\d[\ _t]\d\d(?:[-_.:]\d\d){1,2}|[24]0x|x[24]0|ihc|rescan|repeat|ome)
        |(?P<level>(?:l|(?:lvl?|lev|level|step|deeper|stufe|niveau)[-_\ ]?)\d{1,2})
        |(?-x:STAINS)
        |(?P<block>(?:block|blk|cassette)[-_\ ]?(?:[a-z]?\d{1,2}[a-z]?|[a-z])|(?:sl?n|ln|node)[-_\ ]?\d{1,2})
        |(?P<number>\d{1,2})
    )(?![^\W_])
    |(?P<code>[a-k]\d{1,2}(?=(?:l\d{1,2}|he|ck)?(?![^\W_]))|\d{1,2}[a-k](?![^\W_]))
    |(?P<text>[^\W_]+)""".replace("STAINS", STAIN_PATTERN),
    re.IGNORECASE | re.VERBOSE,
)
_USUAL_BLOCK = re.compile(r"[a-g]1?\d|\d[a-g]", re.IGNORECASE)
"""Other codes, such as H23, are more often a year or a patient."""
_BLOCK_TITLE = re.compile(r"^(?:block|blk|cassette)[-_ ]?", re.IGNORECASE)
_SIDE = re.compile(r"[lr]t?|left|right|links|rechts|gauche|droite?", re.IGNORECASE)
"""Blocks may be numbered anew on each side."""
_REMEMBERED = 20_000


class _Word(NamedTuple):
    kind: str
    text: str
    stain: Stain | None = None


class _Name(NamedTuple):
    section: Section
    stem: str
    """The name without its stain and, if it has a block, without its level."""


@lru_cache(_REMEMBERED)
def sections_named(case: str, names: tuple[str, ...], looking_like_he: frozenset[str] = frozenset()) -> list[Section]:
    """Return what each name in a case says. `looking_like_he` are the slides whose colours are those of H&E."""
    # The folders that all names share tell no slides apart, and may name the patient.
    shared = posixpath.commonpath([posixpath.dirname(name).lstrip("/") for name in names])
    parsed = [_parsed(name.removeprefix(f"{shared}/"), "" if name == case else case) for name in names]
    stems = [identifier_key(each.stem) for each in parsed]
    sharing: dict[str, list[int]] = defaultdict(list)
    for place, (name, each) in enumerate(zip(names, parsed, strict=True)):
        if each.section.block or each.section.stain in (None, Stain.HE) or name not in looking_like_he:
            sharing[stems[place]].append(place)
    blocks: dict[str, list[tuple[str, list[int]]]] = defaultdict(list)
    for places in sharing.values():
        first = parsed[places[0]]
        # Without a block, only another stain shows that two slides are of the same tissue, as in X_HE and X_CK.
        stains = {parsed[place].section.stain or Stain.HE for place in places}
        if block := first.section.block or (len(stains) > 1 and _without_case(first.stem, case)):
            blocks[identifier_key(block)].append((block, places))
    found = dict.fromkeys(range(len(names)), "")
    for namesakes in blocks.values():
        for block, places in namesakes:  # Two accessions of one patient both have a block A1.
            found |= dict.fromkeys(places, block if len(namesakes) == 1 else parsed[places[0]].stem)
    return [Section(found[place], each.section.level, each.section.stain) for place, each in enumerate(parsed)]


@lru_cache(_REMEMBERED)
def blocks_mentioned(name: str) -> frozenset[str]:
    """Return the keys of a name's words for a node or a block, such as SLN1, A1 or A-1, even if they propose none."""
    words = _without_suffix(_words(plain_signs(name).rpartition("/")[2]), "")
    titled = [_BLOCK_TITLE.sub("", word.text) for word in words if word.kind == "block"]
    # A first word with more after it may be the case, as in B3-1, and so may any code but the last.
    texts = [word.text for word in words[:1] if len(words) == 1 or words[1].kind != "number"]
    texts += [before.text * (word.kind == "number") + word.text for before, word in pairwise(words)]
    return frozenset(map(identifier_key, titled + list(filter(_USUAL_BLOCK.fullmatch, texts))[-1:]))


@lru_cache(_REMEMBERED)
def _parsed(name: str, case: str) -> _Name:
    folder, _, leaf = plain_signs(name).rpartition("/")
    words = _without_suffix(_words(leaf), case)
    stain = stain_among([word.stain for word in words if word.stain])
    words = [word for word in words if not word.stain]
    levels = [word.text for word in words if word.kind == "level"]
    rest = [word for word in words if word.kind != "level"]
    if not levels and _ends_in_a_slide_number(rest):
        levels = [rest.pop().text]
    if len(levels) > 1 or not _ends_in_a_block(rest, case):
        rest = words
        block = ""
        levels = [word.text for word in words if word.kind == "level"]
    else:
        block = _BLOCK_TITLE.sub("", rest[-1].text).replace("_", " ")
    level = str(int(re.sub(r"\D", "", levels[0]))) if len(levels) == 1 else ""
    return _Name(Section(block, level, stain), " ".join([folder, *(word.text for word in rest)]).strip())


def _words(leaf: str) -> list[_Word]:
    """Split a name. A short word such as CK may be initials, so it is a stain only near the end or after a block."""
    matches = [match for match in _WORD.finditer(leaf) if not match["noise"]]
    words: list[_Word] = []
    for place, match in reversed(list(enumerate(matches))):
        kind = match.lastgroup or ""
        if not kind.startswith("stain"):
            words.insert(0, _Word(kind, match[0]))
            continue
        stain, is_clear = stain_matched(match)
        later = {word.kind for word in words}
        is_at_the_end = later <= {"level", "stain"} if place == 0 else "text" not in later
        if is_clear or is_at_the_end or _follows_a_block(matches[1:place]):
            words.insert(0, _Word("stain", match[0], stain))
        else:
            words.insert(0, _Word("text", match[0]))
    return words


def _follows_a_block(earlier: Sequence[re.Match[str]]) -> bool:
    last = next((match for match in reversed(earlier) if not (match.lastgroup or "").startswith("stain")), None)
    return last is not None and (last.lastgroup in ("block", "level") or bool(_USUAL_BLOCK.fullmatch(last[0])))


def _without_suffix(words: list[_Word], case: str) -> list[_Word]:
    """Drop what follows a block and its level or stain, such as a scanner's serial number. A side stays."""
    for place, (word, following) in enumerate(pairwise(words), 1):
        is_block = word.kind == "block" or (place > 1 and _USUAL_BLOCK.fullmatch(word.text))
        if is_block and following.kind in ("level", "stain") and _ends_in_a_block(words[:place], case):
            rest = words[place:]
            kinds = {each.kind for each in rest}
            # After a stain alone, a number is the level, and a code may be the block.
            if following.kind == "level" or (kinds & {"text", "level"} and not kinds & {"block", "code"}):
                sides = [each for each in rest if _SIDE.fullmatch(each.text)]
                return [*sides, *words[:place], *(each for each in rest if each.kind in ("level", "stain"))]
    return words


def _ends_in_a_slide_number(words: Sequence[_Word]) -> bool:
    """Whether the words end as `S23-17 A1-2` does. Without an accession number before it, A1-2 could be one itself."""
    if len(words) < 3 or words[-1].kind != "number" or not _USUAL_BLOCK.fullmatch(words[-2].text):
        return False
    return any(character.isdigit() for word in words[:-2] for character in word.text)


def _ends_in_a_block(words: Sequence[_Word], case: str) -> bool:
    if not words or words[-1].kind not in ("block", "code"):
        return False
    if len(words) == 1 and words[0].kind == "code" and not _USUAL_BLOCK.fullmatch(words[0].text):
        return False
    ends = (" ".join(word.text for word in words[start:]) for start in range(len(words)))
    return identifier_key(case.rpartition("/")[2]) not in map(identifier_key, ends)


def _without_case(stem: str, case: str) -> str:
    """Shorten a stem by the case's name at its start, unless nothing else is left."""
    words = stem.split()
    key = identifier_key(case)
    starts = [end for end in range(1, len(words)) if identifier_key(" ".join(words[:end])) == key]
    return " ".join(words[max(starts, default=0) :]) or case

"""Grouping a folder's slides into cases."""

from napari_mvh.cohorts.cases import BY_FOLDERS, Grouping, group
from napari_mvh.results.store.cases_file import GROUPING_FILE, read_grouping
from napari_mvh.results.store.window_memory import FolderChoice
from napari_mvh.workflows.worklist.listing import Listing

EACH_ALONE = ""
AS_ANALYSED = "<as analysed>"


def has_grouping(listing: Listing) -> bool:
    return (listing.folder / GROUPING_FILE).is_file()


def first_rule(listing: Listing) -> str:
    """Choose the default rule. Slides with no subfolders stay apart, because they may be from many patients."""
    if has_grouping(listing):
        return AS_ANALYSED
    return BY_FOLDERS if any("/" in entry.name for entry in listing.entries) else EACH_ALONE


def rule_for(listing: Listing) -> str:
    """Return the rule that the user last chose for this folder, or else the default."""
    remembered = FolderChoice.recall(str(listing.folder)).rule
    return first_rule(listing) if remembered is None else remembered


def group_listing(listing: Listing, rule: str) -> Grouping:
    if rule == EACH_ALONE:
        return Grouping({entry.name: [entry.name] for entry in listing.entries})
    if rule == AS_ANALYSED:
        return read_grouping(listing.folder)
    return group({entry.name: entry.results or entry.slide for entry in listing.entries}, rule, listing.unlisted)

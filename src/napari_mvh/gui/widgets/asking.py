"""Modal dialogs that ask for a confirmation or a file name."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_mvh.gui.widgets.basic import tooltip

_MOST_REASONS = 12


def agrees(parent: QWidget, title: str, question: str, reasons: Sequence[str] = ()) -> bool:
    """Ask a yes-or-no question. The default is No, so that a key pressed in haste agrees to nothing."""
    more = [f"…and {len(reasons) - _MOST_REASONS} more."] if len(reasons) > _MOST_REASONS else []
    text = tooltip("\n".join([*reasons[:_MOST_REASONS], *more, question]))
    yes, no = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
    return bool(QMessageBox.question(parent, title, text, yes | no, no) == yes)


def where_to_save(parent: QWidget, title: str, stem: str, suffix: str, twin_suffix: str = "") -> Path | None:
    """Ask for a file to write. `twin_suffix` names a second file that the caller will write beside it."""
    name, _ = QFileDialog.getSaveFileName(parent, title, str(Path.home() / f"{stem}{suffix}"), f"{title} (*{suffix})")
    if not name:
        return None
    path = Path(name if name.lower().endswith(suffix) else name + suffix)
    # The dialog confirmed overwriting only the name as it was typed, not the names with added suffixes.
    unasked = {path, path.with_suffix(twin_suffix) if twin_suffix else path} - {Path(name)}
    in_the_way = " and ".join(sorted(file.name for file in unasked if file.exists()))
    return path if not in_the_way or agrees(parent, title, f"Replace {in_the_way}?") else None

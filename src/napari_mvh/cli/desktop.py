"""Opening the window from a launcher or a menu, where there is no console to show an error."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import MvhError
from napari_mvh.failures import explain, log_failure, log_file, traceback_of
from napari_mvh.gui.availability import show_error


def main() -> None:
    _replace_missing_streams()
    try:
        from napari_mvh.cli.windows import view

        view(Path(sys.argv[1]) if sys.argv[1:] else None)
    except Exception as error:
        log_failure(traceback_of(error))
        where = "" if isinstance(error, MvhError) else f" The details are in {log_file()}."
        show_error(f"{explain(error)}{where}")
        sys.exit(1)


def _replace_missing_streams() -> None:
    """Under pythonw.exe the streams are None, which breaks libraries that print. Send them to a file of this run."""
    if sys.stdout is not None and sys.stderr is not None:
        return
    for path in (log_file().with_name("window-output.log"), Path(os.devnull)):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            sys.stdout = sys.stderr = path.open("w", buffering=1, encoding="utf-8", errors="backslashreplace")
            return


if __name__ == "__main__":
    main()

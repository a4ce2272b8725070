"""`python -m napari_mvh` is the same as `napari-mvh`."""

from napari_mvh.cli.app import main

main()

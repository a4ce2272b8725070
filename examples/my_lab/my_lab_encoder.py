"""An encoder: the second stage of ResNet-18, on small tiles."""

from napari_mvh.extending import CatalogueEntry

SMALL_TILES = CatalogueEntry(
    hub_name="timm/resnet18.a1_in1k",
    summary="ResNet-18 after its second stage, on tiles of 32 µm",
    size_bytes=47_000_000,
    licence="Apache-2.0",
    access="open",
    width=128,
    pooling="mean",
    layer=2,
    tile_px=64,
)

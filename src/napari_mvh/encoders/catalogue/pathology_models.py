"""The catalogue's pathology foundation models. The manual says what each entry was checked against."""

from dataclasses import replace

from napari_mvh.encoders.catalogue.entry import Architecture, CatalogueEntry, FixedInput, Normalisation

_MB = 1_000_000
_NO_DERIVATIVES = "CC BY-NC-ND 4.0"

_CLIP = Normalisation((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_OPTIMUS = Normalisation((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))
_HIBOU = Normalisation((0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816))
_LUNIT = Normalisation((0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464))
_HALF = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))

_BILINEAR_224 = FixedInput(224, 224, "bilinear")
_BICUBIC_224 = FixedInput(224, 224, "bicubic")
_VIRCHOW = {"init_values": 1e-5, "mlp_ratio": 5.3375, "swiglu": True}
_UNI2 = {"embed_dim": 1536, "depth": 24, "num_heads": 24, "init_values": 1e-5, "mlp_ratio": 2 * 2.66667, "swiglu": True}

# Its config.json names custom code for DINOv2 with registers. transformers has that class, so no such code is run.
_HIBOU_B = CatalogueEntry(
    "histai/hibou-b",
    "Hibou-B, ViT-B/14",
    343 * _MB,
    "Apache-2.0",
    "may be gated",
    width=768,
    pooling="cls",
    normalisation=_HIBOU,
    fixed_input=_BICUBIC_224,
    architecture=Architecture("transformers", "dinov2_with_registers", {"num_register_tokens": 4}),
)

_FROM_THEIR_MAKERS = (
    CatalogueEntry(
        "prov-gigapath/prov-gigapath",
        "Prov-GigaPath's tile encoder, ViT-g/16",
        4540 * _MB,
        "Apache-2.0, for research only",
        "gated",
        width=1536,
        pooling="cls",
        fixed_input=FixedInput(256, 224, "bicubic"),
        tile_px=256,
        architecture=Architecture("timm", "vit_giant_patch14_dinov2", {"patch_size": 16}),
    ),
    CatalogueEntry(
        "MahmoodLab/UNI",
        "UNI, ViT-L/16",
        1214 * _MB,
        _NO_DERIVATIVES,
        "gated",
        width=1024,
        pooling="cls",
        fixed_input=_BILINEAR_224,
        tile_px=256,
        architecture=Architecture("timm", "vit_large_patch16_224", {"init_values": 1e-5}),
    ),
    CatalogueEntry(
        "MahmoodLab/UNI2-h",
        "UNI2, ViT-H/14",
        2725 * _MB,
        _NO_DERIVATIVES,
        "gated",
        width=1536,
        pooling="cls",
        fixed_input=_BILINEAR_224,
        tile_px=256,
        architecture=Architecture("timm", "vit_giant_patch14_224", _UNI2 | {"reg_tokens": 8, "no_embed_class": True}),
    ),
    CatalogueEntry(
        "MahmoodLab/CONCH",
        "CONCH's image tower, ViT-B/16",
        800 * _MB,  # The file also holds the text tower.
        _NO_DERIVATIVES,
        "gated",
        width=512,
        pooling="pooler",
        normalisation=_CLIP,
        fixed_input=FixedInput(448, 448, "bicubic"),
        tile_px=512,
        architecture=Architecture("conch", "vit_base_patch16_224"),
    ),
    CatalogueEntry(
        "paige-ai/Virchow",
        "Virchow, ViT-H/14",
        2525 * _MB,
        "Apache-2.0",
        "gated",
        width=2560,
        pooling="cls+mean",
        fixed_input=_BICUBIC_224,
        architecture=Architecture("timm", "vit_huge_patch14_224", _VIRCHOW),
    ),
    CatalogueEntry(
        "paige-ai/Virchow2",
        "Virchow2, ViT-H/14",
        2525 * _MB,
        _NO_DERIVATIVES,
        "gated",
        width=2560,
        pooling="cls+mean",
        fixed_input=_BICUBIC_224,
        architecture=Architecture("timm", "vit_huge_patch14_224", _VIRCHOW | {"reg_tokens": 4}),
    ),
    CatalogueEntry(
        "bioptimus/H-optimus-0",
        "H-optimus-0, ViT-g/14",
        4539 * _MB,
        "Apache-2.0",
        "may be gated",
        width=1536,
        pooling="cls",
        normalisation=_OPTIMUS,
        fixed_input=_BILINEAR_224,
        architecture=Architecture("timm", "vit_giant_patch14_reg4_dinov2"),
    ),
    CatalogueEntry(
        "bioptimus/H0-mini",
        "H0-mini, ViT-B/14",
        343 * _MB,
        _NO_DERIVATIVES,
        "gated",
        width=768,
        pooling="cls",
        normalisation=_OPTIMUS,
        fixed_input=_BILINEAR_224,
        architecture=Architecture("timm", options={"swiglu": True}),
    ),
    CatalogueEntry(
        "owkin/phikon",
        "Phikon, ViT-B/16",
        343 * _MB,
        "Owkin non-commercial",
        "open",
        width=768,
        pooling="cls",
        fixed_input=_BILINEAR_224,
    ),
    CatalogueEntry(
        "owkin/phikon-v2",
        "Phikon-v2, ViT-L/16",
        1213 * _MB,
        "Owkin non-commercial",
        "open",
        width=1024,
        pooling="cls",
        fixed_input=_BILINEAR_224,
    ),
    _HIBOU_B,
    replace(
        _HIBOU_B,
        hub_name="histai/hibou-L",
        summary="Hibou-L, ViT-L/14",
        size_bytes=1215 * _MB,
        access="gated",
        width=1024,
    ),
    CatalogueEntry(
        "kaiko-ai/midnight",
        "Midnight-12k, ViT-g/14",
        4546 * _MB,
        "MIT",
        "may be gated",
        width=3072,
        pooling="cls+mean",
        normalisation=_HALF,
        fixed_input=_BILINEAR_224,
    ),
)


def _kaiko(architecture: str, shape: str, megabytes: int, width: int) -> CatalogueEntry:
    return CatalogueEntry(
        f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms",
        f"Kaiko {shape}, in a third party's copy",
        megabytes * _MB,
        "Kaiko non-commercial",
        "open",
        width=width,
        pooling="cls",
        normalisation=_HALF,
        fixed_input=_BILINEAR_224,
        architecture=Architecture("timm", architecture),
    )


def _lunit(patch_px: int) -> CatalogueEntry:
    architecture = f"vit_small_patch{patch_px}_224"
    return CatalogueEntry(
        f"1aurent/{architecture}.lunit_dino",
        f"Lunit DINO ViT-S/{patch_px}, in a third party's copy",
        87 * _MB,
        "Lunit non-commercial",
        "open",
        width=384,
        pooling="cls",
        normalisation=_LUNIT,
        fixed_input=_BILINEAR_224,
        architecture=Architecture("timm", architecture),
    )


PATHOLOGY_MODELS = {entry.hub_name: entry for entry in _FROM_THEIR_MAKERS} | {
    "kaiko-vits16": _kaiko("vit_small_patch16_224", "ViT-S/16", 87, 384),
    "kaiko-vits8": _kaiko("vit_small_patch8_224", "ViT-S/8", 87, 384),
    "kaiko-vitb16": _kaiko("vit_base_patch16_224", "ViT-B/16", 343, 768),
    "kaiko-vitb8": _kaiko("vit_base_patch8_224", "ViT-B/8", 343, 768),
    "kaiko-vitl14": _kaiko("vit_large_patch14_reg4_dinov2", "ViT-L/14", 1218, 1024),
    "lunit-vits16": _lunit(16),
    "lunit-vits8": _lunit(8),
}

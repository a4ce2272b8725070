"""The catalogue's encoders that were trained on photographs. Each takes the whole tile at its own size."""

from dataclasses import replace

from napari_mvh.encoders.catalogue.entry import CatalogueEntry, Pin

_DINOV2_SMALL = CatalogueEntry(
    "facebook/dinov2-small",
    "DINOv2 ViT-S/14, class token",
    88_249_960,
    "Apache-2.0",
    "open",
    width=384,
    pooling="cls",
    pin=Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    ),
)
_TORCHVISION_RESNET = CatalogueEntry(
    "timm/resnet50.tv_in1k",
    "ResNet-50 trained on ImageNet, torchvision's weights",
    102_000_000,
    "BSD-3-Clause",
    "open",
    width=2048,
    pooling="mean",
)

GENERAL_MODELS = {
    "dinov2-small-half": replace(
        _DINOV2_SMALL, summary="DINOv2 ViT-S/14, mean patch token after 6 of 12 blocks", pooling="mean", layer=6
    ),
    "facebook/dinov2-small": _DINOV2_SMALL,
    "facebook/dinov2-base": CatalogueEntry(
        "facebook/dinov2-base",
        "DINOv2 ViT-B/14, class token",
        346_345_912,
        "Apache-2.0",
        "open",
        width=768,
        pooling="cls",
        pin=Pin(
            "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        ),
    ),
    "facebook/vit-mae-base": CatalogueEntry(
        "facebook/vit-mae-base",
        "MAE ViT-B/16, class token, with no patch masked",
        447_670_680,
        "Apache-2.0",
        "open",
        width=768,
        pooling="cls",
        pin=Pin(
            "25b184bea5538bf5c4c852c79d221195fdd2778d",
            "479dcef4bd5df06259399027b789f21e9d9a1b79f37155a64176d55bc26fdae8",
        ),
    ),
    "timm/resnet18.a1_in1k": CatalogueEntry(
        "timm/resnet18.a1_in1k",
        "ResNet-18 trained on ImageNet",
        46_807_446,
        "Apache-2.0",
        "open",
        width=512,
        pooling="mean",
        pin=Pin(
            "491b427b45c94c7fb0e78b5474cc919aff584bbf",
            "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        ),
    ),
    "timm/resnet50.a1_in1k": CatalogueEntry(
        "timm/resnet50.a1_in1k",
        "ResNet-50 trained on ImageNet",
        102_469_840,
        "Apache-2.0",
        "open",
        width=2048,
        pooling="mean",
        pin=Pin(
            "767268603ca0cb0bfe326fa87277f19c419566ef",
            "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ),
    ),
    "timm/resnet50.tv_in1k": _TORCHVISION_RESNET,
    "resnet50-stage3": replace(
        _TORCHVISION_RESNET, summary="torchvision's ResNet-50, cut after its third stage", width=1024, layer=3
    ),
}

"""The projection heads of DINO and SimCLR, which serve their losses only and are not kept."""

from torch import Tensor, nn
from torch.nn import functional


class DinoHead(nn.Module):
    """Scores features by their cosine to each of many learned prototypes (Caron et al. 2021, appendix C)."""

    def __init__(self, width: int, hidden_width: int, bottleneck: int, prototypes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, hidden_width),
            nn.GELU(),
            nn.Linear(hidden_width, hidden_width),
            nn.GELU(),
            nn.Linear(hidden_width, bottleneck),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        self.prototypes = nn.Linear(bottleneck, prototypes, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        directions = functional.normalize(self.layers(features), dim=1)
        # Prototypes have unit length too, so that none can win every tile by growing.
        return functional.linear(directions, functional.normalize(self.prototypes.weight, dim=1))


def simclr_head(width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """SimCLR's perceptron with one hidden layer (Chen et al. 2020, section 2.1), with batch normalisation."""
    return nn.Sequential(
        nn.Linear(width, hidden_width, bias=False),
        nn.BatchNorm1d(hidden_width),
        nn.ReLU(),
        nn.Linear(hidden_width, output_width, bias=False),
        nn.BatchNorm1d(output_width),
    )

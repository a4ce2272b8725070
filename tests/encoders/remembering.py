"""Most of an analysis's time goes into the encoder, and many tests show it the same tiles."""

import numpy as np
import xxhash

from napari_mvh.encoders.encoder import Encoder

_features = {}


def remember_features(monkeypatch):
    """Embed each distinct tile only once in this process, whichever test and slide it comes from."""
    submit = Encoder.submit

    def submit_new_tiles(encoder, tiles):
        known = _features.setdefault((encoder.feature_spec.model_dump_json(), encoder.execution), {})
        keys = [xxhash.xxh3_128_intdigest(tile.tobytes()) for tile in tiles]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            known.update(zip((keys[row] for row in new), submit(encoder, tiles[new])(), strict=True))
        return lambda: np.stack([known[key] for key in keys])

    monkeypatch.setattr(Encoder, "submit", submit_new_tiles)

"""Repairs polygons, and converts them to and from the single paths that an editor without holes needs."""

from typing import TypeAlias

import numpy as np
import shapely

from napari_mvh.arrays import Floats

Area: TypeAlias = shapely.Polygon | shapely.MultiPolygon

_ELLIPSE_VERTICES = 256
_PRECISION_PX = 0.01
"""QuPath snaps to this grid on import, and refuses the whole file if that makes a polygon invalid."""


def clean(geometry: shapely.Geometry) -> Area:
    """Return polygons that stay valid when rounded. Lines and spikes are dropped, so the result may be empty."""
    rounded = shapely.transform(geometry, lambda points: points.round(2))
    if isinstance(rounded, shapely.Polygon) and rounded.is_valid:
        return rounded
    # With the "structure" method, an area that a freehand outline circles twice is filled, and not a hole.
    valid = _polygons_of(shapely.make_valid(rounded, method="structure"))
    # Repair puts new vertices where edges crossed; these must lie on the grid too.
    snapped = _polygons_of(shapely.set_precision(valid, _PRECISION_PX))
    return shapely.transform(snapped, lambda points: points.round(2))


def _polygons_of(geometry: shapely.Geometry) -> Area:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    polygons = [part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0]
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def ellipse(corners: Floats) -> Floats:
    """Return the vertices of the ellipse that is inscribed in a parallelogram."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)[:, None]
    axes = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(0) + np.cos(angles) * axes[0] + np.sin(angles) * axes[1]


def to_path(area: Area) -> Floats:
    """Flatten an area into one path, as napari needs. It runs out to each hole or further part and back on one line."""
    outline, *others = (shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area)))
    path = [outline]
    for ring in others:
        path += [ring, outline[:1]]
    return np.concatenate(path)[:-1]


def from_path(vertices: Floats) -> Area:
    """Return the area that a path encloses. This inverts `to_path`, and repairs crossed edges and spikes."""
    if len(vertices) < 3:
        return shapely.MultiPolygon()
    # Split the path into closed loops first, so that the lines which lead to holes do not nick the edges they cross.
    loops = []
    trail: list[tuple[float, ...]] = []
    places: dict[tuple[float, ...], int] = {}
    for point in map(tuple, np.round([*vertices, vertices[0]], 2).tolist()):
        if point in places:
            loops.append(trail[places[point] :])
            for dropped in loops[-1][1:]:
                del places[dropped]
            del trail[places[point] + 1 :]
        else:
            places[point] = len(trail)
            trail.append(point)
    area = shapely.MultiPolygon()
    for loop in loops:
        if len(loop) >= 3:
            area = _polygons_of(area.symmetric_difference(clean(shapely.Polygon(loop))))
    return clean(area)

"""Annotation files as programs write them whose formats we only read. Each takes (class, polygon) pairs."""

import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from napari_mvh.regions.formats.ndpa import ScanPosition

GLASS = ScanPosition((-3000.0, 1200.0), (0.5, 0.25))


def halo(outlines):
    def region(ring, negative):
        vertices = "".join(f'<V X="{x}" Y="{y}"/>' for x, y in ring.coords)
        return (
            f'<Region Type="Polygon" HasEndcaps="0" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
        )

    layers = (
        f'<Annotation LineColor="255" Name={quoteattr(name)} Visible="True"><Regions>{region(polygon.exterior, 0)}'
        + "".join(region(hole, 1) for hole in polygon.interiors)
        + "</Regions></Annotation>"
        for name, polygon in outlines
    )
    return f"<Annotations>{''.join(layers)}</Annotations>"


def ndpa_view(title, kind, inside):
    annotation = f'<annotation type="{kind}" color="#ff0000">{inside}</annotation>'
    return (
        f"<ndpviewstate><title>{escape(title)}</title><coordformat>nanometers</coordformat>{annotation}</ndpviewstate>"
    )


def ndpa_points(points, closed=1, glass=GLASS):
    nanometres = (np.array(points) - glass.centre_px) * glass.pixel_um * 1000
    listed = "".join(f"<point><x>{x:.0f}</x><y>{y:.0f}</y></point>" for x, y in nanometres)
    return f"<closed>{closed}</closed><pointlist>{listed}</pointlist>"


def ndpa(outlines, glass=GLASS):
    """It has no holes."""
    views = (ndpa_view(name, "freehand", ndpa_points(polygon.exterior.coords, 1, glass)) for name, polygon in outlines)
    return f'<?xml version="1.0" encoding="utf-8"?><annotations>{"".join(views)}</annotations>'


def dsa(outlines):
    def points(ring):
        return [[x, y, 0] for x, y in ring.coords[:-1]]

    elements = [
        {"type": "polyline", "closed": True, "group": name, "lineColor": "rgba(200, 0, 0, 0.5)"}
        | {"points": points(polygon.exterior), "holes": list(map(points, polygon.interiors))}
        for name, polygon in outlines
    ]
    return json.dumps([{"_id": "1", "annotation": {"name": "Outlines", "elements": elements}}])

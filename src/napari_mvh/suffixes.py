"""The suffixes by which files are recognised. napari.yaml repeats those of slides and annotations."""

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu"),
    *(".svslide", ".czi", ".vsi", ".isyntax", ".i2syntax", ".zarr", ".dcm", *PICTURE_SUFFIXES),
)
UNSUPPORTED_SLIDE_SUFFIXES = {
    ".kfb": "KFBIO",
    ".kfbf": "KFBIO",
    ".mds": "Motic",
    ".mdsx": "Motic",
    ".sdpc": "Shengqiang",
    ".tmap": "UNIC",
    ".zyp": "Winmedic",
    ".tron": "InteMedic",
    ".csp": "CSP",
    ".ibl": "Bingli",
    ".dmetrix": "DMetrix",
    ".rts": "Objective Imaging",
    ".vmic": "PreciPoint",
    ".zif": "Zoomify",
    ".szi": "Deep Zoom",
    ".dzi": "Deep Zoom",
    ".afi": "Aperio fluorescence",
    ".ndpis": "Hamamatsu fluorescence",
    ".nd2": "Nikon",
    ".lif": "Leica",
    ".oir": "Olympus",
    ".oib": "Olympus",
    ".zvi": "Zeiss",
    ".jp2": "JPEG 2000",
}
"""The slide formats that we cannot open, with their makers."""
HDF5_SUFFIXES = (".h5", ".hdf5")
FEATURE_SUFFIXES = (*HDF5_SUFFIXES, ".npy", ".pt")
ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml", ".ndpa", ".annotations", ".gz", ".zip")
UNSUPPORTED_ANNOTATION_SUFFIXES = {
    ".qpdata": "QuPath's own data file",
    ".qpproj": "a QuPath project",
    ".roi": "ImageJ's ROI format",
    ".mld": "Visiopharm's format",
    ".itn": "Pathomation's format",
    ".czann": "Zeiss's format",
    ".cz": "Zeiss's format",
    ".svg": "an SVG drawing",
    ".wkt": "well-known text",
}

"""The stains that a case's table tells apart."""

from enum import StrEnum


class Stain(StrEnum):
    HE = "H&E"
    CYTOKERATIN = "cytokeratin"
    OTHER = "other stain"

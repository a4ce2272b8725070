"""What is proposed for a slide's block, level and stain, before a person has entered any."""

from dataclasses import dataclass

from napari_mvh.cohorts.stains import Stain


@dataclass(frozen=True)
class Section:
    """What one source says of a slide. An empty field says nothing."""

    block: str = ""
    level: str = ""
    stain: Stain | None = None


@dataclass(frozen=True)
class Proposal:
    listed: Section = Section()
    """What a table of cases says. It overrides the name."""
    named: Section = Section()
    """What the slide's name says."""

    def stain(self, entered: Stain | None, colours: Stain | None) -> Stain:
        """Return the stain in effect. `colours` tell only H&E from any other stain, and they can overrule a name."""
        if stated := entered or self.listed.stain:
            return stated
        if colours != Stain.HE and self.named.stain not in (None, Stain.HE):
            return self.named.stain
        return colours or Stain.HE

    def depends_on_colours(self, entered: Stain | None) -> bool:
        """Whether only the colours can settle if the slide is a cytokeratin stain."""
        return self.stain(entered, None) == Stain.CYTOKERATIN != self.stain(entered, Stain.HE)


NO_PROPOSAL = Proposal()

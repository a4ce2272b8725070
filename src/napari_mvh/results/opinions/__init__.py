"""Second opinions: what one person makes of a case, and where two people disagree."""

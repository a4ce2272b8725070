"""From deposits to a case's stage."""

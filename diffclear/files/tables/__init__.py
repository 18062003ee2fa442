"""Whatever an instrument saved, as named columns."""

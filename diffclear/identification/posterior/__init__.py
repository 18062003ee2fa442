"""The posterior distribution of a study's unknowns: its density, and samples of it."""

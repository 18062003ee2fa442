"""Measured signals: their noise, their frequency bands, and the inputs that a model follows."""

"""Fitting the numbers of a mechanism to recordings of it."""

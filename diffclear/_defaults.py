"""Defaults that the library shares with the command line, whose help must not wait for JAX."""

TIME_LIMIT = 600.0
"""The seconds after which a fit returns its best values so far."""

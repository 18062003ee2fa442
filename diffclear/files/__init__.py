"""Configs, instrument files and results."""

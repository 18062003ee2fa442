"""Synthetic likelihood: estimates from the statistics of many runs."""

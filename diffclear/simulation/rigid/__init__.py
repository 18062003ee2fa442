"""Rigid contact and set-valued friction, by Moreau's midpoint time-stepping."""

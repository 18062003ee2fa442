"""Figures that sum up a run: peaks, impacts, sensitivity and stroboscopic samples."""

"""Time integration, and the runs that it produces."""

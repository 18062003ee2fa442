"""Multiple shooting: short windows, each with a state of its own, share the parameters."""

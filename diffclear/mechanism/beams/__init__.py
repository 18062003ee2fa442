"""Bodies that bend, as chains of rigid pieces joined by springs."""

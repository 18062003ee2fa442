"""Single shooting: one run follows each recording from its initial state."""

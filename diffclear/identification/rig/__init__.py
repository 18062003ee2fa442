"""How a rig differs from its drawing: always by tolerances, and by faults where it shows them."""

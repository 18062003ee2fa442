"""URDF and MJCF files: reading them as a config's tables, and writing fitted values back."""

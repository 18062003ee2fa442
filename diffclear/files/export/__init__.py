"""Writing a mechanism as MJCF or URDF, with a NumPy module for what those cannot hold."""

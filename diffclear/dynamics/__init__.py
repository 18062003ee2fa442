"""Kinematics, accelerations and reactions of a mechanism at one instant."""

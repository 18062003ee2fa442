"""The transmission angle at a pin or a ball of any linkage, planar or spatial.

Hold the drives and take the joint apart. Each half can then move in some directions, and the angle
is the least between those of one half and those of the other. In a four-bar that is the acute angle
between coupler and rocker, and in a slider-crank it is 90 degrees less the rod's obliquity. At zero
the linkage can move although its drives are held.
"""

import numpy as np
from jaxtyping import Float

from .spatial import used_entries
from .start.freedoms import Freedoms
from .travel import Travel

_NOTHING = 1e-6
"""A singular value below this is zero, but for the error with which the loops are closed."""

Matrices = Float[np.ndarray, "poses rows columns"]


def transmission_angles(travel: Travel) -> dict[str, np.ndarray]:
    """Return the angle (rad) in each pose, for each joint of the loops that has one.

    A joint has none if one half cannot move, as on a crank, or if the halves do not move
    independently. The angle is NaN in a pose where a half stands still for a moment.
    """
    joints = travel.mechanism.joints
    in_loops = Freedoms(travel.mechanism).in_loops
    angles = {}
    for name, joint in joints.items():
        motions = joint.motions()
        is_pin = bool(motions) and all(motion.kind.turns for motion in motions)
        is_between_bodies = {joint.parent, joint.child} <= travel.mechanism.bodies.keys()
        if name not in in_loops or joint.gives() or not (is_pin and is_between_bodies):
            continue
        angle = _angle(travel, name)
        if angle is not None:
            angles[name] = angle
    return angles


def _angle(travel: Travel, cut: str) -> np.ndarray | None:
    joint = travel.mechanism.joints[cut]
    motions = _null_space(_constraints(travel, cut))
    centres = np.array([pose.centres[cut] for pose in travel.poses])
    halves = []
    # Each half is the velocity of the joint's centre, as a point of that body, in each free motion.
    for body in (joint.parent, joint.child):
        twists = _twist_of(travel, body) @ motions
        halves.append(twists[:, 3:] + np.cross(twists[:, :3], centres[..., None], axis=1))
    ranks = [_usual_rank(half) for half in halves]
    together = [_usual_rank(np.concatenate(halves, axis)) for axis in (1, 2)]
    if not all(ranks) or min(together) < sum(ranks):
        return None
    bases = []
    is_defined = np.ones(len(centres), bool)
    for half, rank in zip(halves, ranks, strict=True):
        directions, speeds, _ = np.linalg.svd(half)
        bases.append(directions[..., :rank])
        is_defined &= speeds[:, rank - 1] > _NOTHING
    # The singular values are the cosines of the principal angles between the two subspaces.
    cosines = np.linalg.svd(bases[0].mT @ bases[1], compute_uv=False)[:, 0]
    return np.where(is_defined, np.arccos(np.minimum(cosines, 1.0)), np.nan)


def _twist_of(travel: Travel, body: str) -> Float[np.ndarray, "6 unknowns"]:
    """Pick a body's six-velocity from the unknowns: the bodies' own, then the joints' speeds."""
    mechanism = travel.mechanism
    entries = np.eye(6)[:, list(used_entries(mechanism.planar))]
    of_bodies = np.kron([[name == body for name in mechanism.bodies]], entries)
    return np.pad(of_bodies, ((0, 0), (0, travel.is_passive.sum())))


def _constraints(travel: Travel, cut: str) -> Matrices:
    """Return the equations that every joint but one sets on the unknowns."""
    used = list(used_entries(travel.mechanism.planar))
    blocks = []
    for name, joint in travel.mechanism.joints.items():
        if joint.holds_body and name != cut:
            across = _twist_of(travel, joint.child) - _twist_of(travel, joint.parent)
            allowed = np.array([pose.twists[name][travel.is_passive].T for pose in travel.poses])
            padding = across.shape[1] - allowed.shape[2]
            blocks.append((across[None] - np.pad(allowed, ((0, 0), (0, 0), (padding, 0))))[:, used])
    return np.concatenate(blocks, axis=1)


def _usual_rank(matrices: Matrices) -> int:
    """Return the rank that the matrices have other than in singular poses."""
    if not matrices.size:
        return 0
    # The median over up to 16 of the poses is not swayed by the few that are singular.
    strengths = np.linalg.svd(matrices[:: 1 + len(matrices) // 16], compute_uv=False)
    return int(np.sum(np.median(strengths, axis=0) > _NOTHING))


def _null_space(matrices: Matrices) -> Matrices:
    return np.linalg.svd(matrices)[2][:, _usual_rank(matrices) :].mT

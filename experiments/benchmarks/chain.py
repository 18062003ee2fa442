"""A chain of 20 links, every pin loose and centred, falling from level, against the manipulator."""

from functools import partial

import numpy as np

import diffclear

from .common import STUDY, best_of, cores, manipulator, seconds


def chain(links, loose=True):
    elbow = manipulator().joints["elbow"]
    play = {k: getattr(elbow, k) for k in ("clearance", "bearing_radius", "contact", "friction")}
    play = play | {"initial": {"eccentricity": (0.0, 0.0)}} if loose else {}
    bodies, joints, parent = {}, {}, "ground"
    for index in range(links):
        link = f"link{index}"
        bodies[link] = diffclear.Body(mass=1.0, inertia=0.0075, center_of_mass=[0.15, 0.0])
        joints[link] = diffclear.Revolute(parent=parent, child=link, parent_at=[0.3, 0.0], **play)
        parent = link
    return diffclear.Mechanism(bodies=bodies, joints=joints, gravity=[0.0, -9.81])


def main():
    runs = (
        partial(diffclear.simulate, chain(20), np.linspace(0, 0.5, 501)),
        partial(diffclear.simulate, manipulator(), STUDY.times),
    )
    with cores(2):
        print(f"  first run, with compiling: {seconds(runs[0]):.1f} s")
    with cores(1):
        statuses = [run().status for run in runs]
        long, short = best_of(20, *runs) / [int(status.steps) for status in statuses]
    print(f"  {int(statuses[0].steps):,} steps, {statuses[0].message}")
    print(f"  a step: {long * 1e6:.1f} us against {short * 1e6:.2f} us, ratio {long / short:.1f}")

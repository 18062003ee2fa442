"""A linkage is assembled as it was drawn, wherever its crank is and however that is turned."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc

ANGLES = np.linspace(-2 * np.pi, 2 * np.pi, 80)
ROCKER = "joints.d.angle"


def four_bar(crank=None, lengths=(0.2, 0.5, 0.4, 0.5), drawn=(0.92, 1.57, 0.65), **more):
    a, b, c, ground = lengths
    elbow, swing, wrist = ({"angle": angle} for angle in drawn)
    joints = {
        "a": dc.Revolute(child="crank", **(crank or {})),
        "b": dc.Revolute(parent="crank", child="coupler", parent_at=(a, 0), initial=elbow),
        "d": dc.Revolute(child="rocker", parent_at=(ground, 0), initial=swing),
        "c": dc.Revolute(
            parent="coupler", child="rocker", parent_at=(b, 0), child_at=(c, 0), initial=wrist
        ),
    }
    link = dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.2, 0))
    bodies = dict.fromkeys(("crank", "coupler", "rocker"), link)
    return dc.Mechanism(bodies=bodies, joints=joints | more)


def rocker_angle(crank, side=1):
    """By the law of cosines, for the default lengths."""
    span = 0.2 * np.exp(1j * crank) - 0.5
    cosine = (0.4**2 + abs(span) ** 2 - 0.5**2) / (2 * 0.4 * abs(span))
    return np.pi + np.angle(-span) - side * np.arccos(cosine)


def at_start(mechanism, key, start=0.0):
    return dc.simulate(mechanism, jnp.array([start]), start=start, outputs=[key])[key][0]


@pytest.mark.parametrize(
    ("mechanism", "crank"),
    [
        (four_bar(g=dc.Gear(joint="a", ratio=10.0, speed=20 * np.pi)), lambda t: 2 * np.pi * t),
        (
            four_bar({"motion": dc.Sine(amplitude=3.0, frequency=1.0)}),
            lambda t: 3 * np.sin(2 * np.pi * t),
        ),
    ],
    ids=["gear", "motion"],
)
def test_a_late_start_is_on_the_drawn_branch(mechanism, crank):
    starts = np.r_[np.linspace(-1, 3, 79), 1000.3]
    found = [at_start(mechanism, ROCKER, start) for start in starts]
    np.testing.assert_allclose(found, rocker_angle(crank(starts)), atol=1e-9)


def test_a_free_crank_may_be_put_at_any_angle_on_either_branch():
    for side in (1, -1):
        drawing = four_bar(drawn=side * np.array([0.92, 1.57, 0.65]))
        turned = (drawing.with_values({"joints.a.initial.angle": angle}) for angle in ANGLES)
        found = np.array([at_start(mechanism, ROCKER) for mechanism in turned])
        np.testing.assert_allclose(np.cos(found - rocker_angle(ANGLES, side)), 1, atol=1e-12)


def test_a_parallelogram_stays_one_through_its_dead_points():
    crank = {"speed": 1.0, "initial": {"angle": 1.0}}
    mechanism = four_bar(crank, (0.2, 0.5, 0.2, 0.5), (-1.0, 1.0, 1.0))
    for start in (2.0, 2.5, 6.0, 40.0):
        assert float(at_start(mechanism, ROCKER, start)) == pytest.approx(1 + start, abs=1e-7)


def test_a_linkage_that_only_just_misses_its_dead_point_does_not_cross_it():
    crank = {"speed": 1.0, "initial": {"angle": 1.0}}
    mechanism = four_bar(crank, (0.2, 0.5, 0.201, 0.5), (-1.0, 1.0, 1.0))
    assert all(0 < at_start(mechanism, ROCKER, start) < np.pi for start in np.linspace(0, 20, 21))


SLIDER_CRANK = """format = 1
bodies.crank = { mass = 1, inertia = 0.01 }
bodies.rod = { mass = 2, inertia = 0.05 }
bodies.slider = { mass = 1.5, inertia = 0.02 }
[joints]
shaft = { type = "revolute", child = "crank", initial = { angle = 1.0 } }
pin = { type = "revolute", parent = "crank", child = "rod", parent_at = [0.2, 0] }
guide = { type = "prismatic", child = "slider", initial = { position = 0.58, velocity = 1.0 } }
wrist = { type = "revolute", parent = "rod", child = "slider", parent_at = [0.5, 0] }
"""


def test_a_crank_follows_the_speed_that_is_given_for_its_slider(tmp_path):
    (path := tmp_path / "slider.toml").write_text(SLIDER_CRANK)
    travel = jax.grad(lambda a: 0.2 * jnp.cos(a) + jnp.sqrt(0.5**2 - (0.2 * jnp.sin(a)) ** 2))
    speed = at_start(dc.load(path).mechanism, "joints.shaft.angular_velocity")
    assert float(speed) == pytest.approx(1 / float(travel(1.0)), rel=1e-10)

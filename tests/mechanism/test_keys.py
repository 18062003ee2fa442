import equinox as eqx
import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import CLEARANCE, block, journal, manipulator

import diffclear as dc

ARM = manipulator()


def test_every_leaf_has_a_key():
    assert len(ARM.values()) == len(jax.tree.leaves(ARM))


@given(st.sampled_from(sorted(ARM.values())), st.floats(1.01, 1.1))
def test_setting_a_key_changes_that_number_alone(key, factor):
    value = ARM.values()[key] * factor + 1e-6
    assert ARM.with_values({key: value}).values() == ARM.values() | {key: value}


def test_numbers_that_were_left_out_can_be_set():
    added = {"joints.shoulder.damping": 0.1, "gravity.y": -1.6, "bodies.arm1.center_of_mass.z": 0.2}
    assert ARM.with_values(added).values() == ARM.values() | added | {"gravity.x": 0.0}


def test_values_that_are_valid_only_together_can_be_set_together():
    values = {CLEARANCE: 0.02, "joints.elbow.bearing_radius": 0.5}
    assert ARM.with_values(values).joints["elbow"].clearance == 0.02


def test_a_users_own_module_has_keys_too():
    class Viscous(eqx.Module):
        slope: float

        def __call__(self, slip):
            return self.slope * slip

    mechanism = journal(dc.Hertz(stiffness=1e9, restitution=0.5), friction=Viscous(0.1))
    changed = mechanism.with_values({"joints.pin.friction.slope": 0.3})
    assert changed.joints["pin"].friction(2.0) == 0.6


def test_a_constant_load_and_a_tables_entries_have_keys():
    table = dc.Table(times=[0, 1], values=[2, 3])
    forces = {name: dc.JointForce(joint="rail", value=v) for name, v in (("a", 1), ("b", table))}
    values = {"forces.a.value": 5.0, "forces.b.value.values.1": 7.0}
    assert block(forces=forces).with_values(values).values().items() >= values.items()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("joints.elbow.clearence", 1e-4, "Did you mean 'clearance'"),
        ("joints.elbo.clearance", 1e-4, "Did you mean 'elbow'"),
        ("bodies.arm1.center_of_mass.w", 1.0, "no such component"),
        ("bodies.arm1.mass", -1.0, "bodies.arm1.mass: must be greater than 0"),
        ("bodies.arm1.inertia", (1, 1, 1, 2, 0, 0), "negative about any axis"),
        (CLEARANCE, 0.0, "Leave the key out"),
        (CLEARANCE, "0.2 mm", "in SI units"),
        (CLEARANCE, float("nan"), "finite"),
        ("joints.elbow.contact.restitution", 1.2, "at most 1"),
        ("joints.shoulder.initial.eccentricity.x", 1e-4, "only in a joint with a clearance"),
    ],
)
def test_a_bad_key_or_value_is_refused_by_name(key, value, words):
    with pytest.raises(dc.InputError, match=words):
        ARM.with_values({key: value})


def test_bodies_that_hold_only_each_other_are_refused():
    bodies = {name: dc.Body(mass=1, inertia=1) for name in "ab"}
    joints = {"j": dc.Revolute(parent="a", child="b"), "k": dc.Revolute(parent="b", child="a")}
    with pytest.raises(dc.InputError, match=r"bodies\.a: no chain of joints"):
        dc.Mechanism(bodies=bodies, joints=joints)

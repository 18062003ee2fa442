"""Forces, joints, sensors and laws that a user writes with public names alone."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm

import diffclear as dc

TIMES = np.linspace(0, 1, 11)


class Servo(dc.AbstractForce):
    kind = "test_servo"

    joint: str
    kp: float = eqx.field(metadata={"unit": "N/m"})
    ki: float = 0
    reads: str = "joints.rail.position"

    def states(self):
        return {"integral": 0.1}

    def rates(self, now, states):
        return {"integral": 1 - now[self.reads]}

    def exert(self, now, states):
        force = self.kp * (1 - now[self.reads]) + self.ki * states["integral"]
        yield dc.JointForce(joint=self.joint, value=force)


def slide(force, **parts):
    return dc.Mechanism(
        bodies={"block": dc.Body(mass=2.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="block", damping=8.0)},
        forces={"servo": force},
        **parts,
    )


def closed_loop(kp, ki):
    """Position, velocity and integral, by the matrix exponential."""
    rates = np.array([[0, 1, 0, 0], [-kp / 2, -4, ki / 2, kp / 2], [-1, 0, 0, 1], [0, 0, 0, 0]])
    return np.array([expm(rates * time) @ [0, 0, 0.1, 1] for time in TIMES])


@pytest.mark.parametrize(("method", "allowed"), [("auto", 1e-6), ("moreau", 1e-4)])
def test_a_controller_with_a_state_follows_the_closed_form(method, allowed):
    run = dc.simulate(slide(Servo("rail", 50, 30)), TIMES, dc.Solver(method=method))
    expected = closed_loop(50, 30)
    assert run["joints.rail.position"] == pytest.approx(expected[:, 0], abs=allowed)
    assert run["forces.servo.integral"] == pytest.approx(expected[:, 2], abs=allowed)
    effort = 50 * (1 - expected[:, 0]) + 30 * expected[:, 2]
    assert run["joints.rail.drive_force"] == pytest.approx(effort, abs=100 * allowed)


def test_a_gain_has_a_key_and_the_closed_form_s_derivative():
    def final(ki):
        tuned = slide(Servo("rail", 50)).with_values({"forces.servo.ki": ki})
        return dc.simulate(tuned, TIMES)["joints.rail.position"][-1]

    expected = (closed_loop(50, 30.001) - closed_loop(50, 29.999))[-1, 0] / 0.002
    assert jax.grad(final)(30.0) == pytest.approx(expected, rel=1e-4)


def test_a_filtered_accelerometer_can_be_fed_back_into_a_vector_state():
    class Observer(dc.AbstractForce):
        gains: jax.Array

        def states(self):
            return {"estimate": np.zeros(2)}

        def rates(self, now, states):
            return {"estimate": [states["estimate"][1], now["bodies.block.acceleration.x"]]}

        def exert(self, now, states):
            push = 1 - self.gains @ states["estimate"] - 0.5 * now["sensors.felt"]
            return dc.Force(body="block", direction="x", value=push)

    felt = dc.Accelerometer(body="block", axis="x", lowpass=5.0, lowpass_order=1)
    run = dc.simulate(slide(Observer(jnp.array([50.0, 2.0])), sensors={"felt": felt}), TIMES)
    acceleration = np.array([-25, -5, -0.25, 0.5])  # By position, velocity, filter and one.
    rates = np.array(
        [[0, 1, 0, 0], acceleration, 10 * np.pi * (acceleration - [0, 0, 1, 0]), [0] * 4]
    )
    expected = np.array([expm(rates * t) @ [0, 0, run.sensors["felt"][0], 1] for t in TIMES])
    assert run["forces.servo.estimate"] == pytest.approx(expected[:, :2], abs=1e-6)
    assert run.sensors["felt"] == pytest.approx(expected[:, 2], abs=1e-5)


def test_drag_in_space_slows_a_tumbling_body_exponentially():
    class Drag(dc.AbstractForce):
        def exert(self, now, states):
            for axis in "xyz":
                speed = now[f"bodies.ball.velocity.{axis}"]
                yield dc.Force(body="ball", direction=axis, value=-speed)
                spin = now[f"bodies.ball.angular_velocity.{axis}"]
                yield dc.Torque(body="ball", axis=axis, value=-0.3 * spin)

    start = {"velocity": (1.0, 2.0, 3.0), "angular_velocity": (3.0, -1.0, 2.0)}
    ball = dc.Mechanism(
        bodies={"ball": dc.Body(mass=2.0, inertia=(0.1, 0.1, 0.1))},
        joints={"flight": dc.Free(child="ball", initial=start)},
        forces={"air": Drag()},
    )
    run = dc.simulate(ball, [1.0])
    for key, rate in (("velocity", 0.5), ("angular_velocity", 3.0)):
        expected = np.exp(-rate) * np.array(start[key])
        assert run[f"bodies.ball.{key}"][0] == pytest.approx(expected, rel=1e-5)


class Silent(Servo):
    def rates(self, now, states):
        return {"sum": 0.0}


class Bare(Servo):
    def exert(self, now, states):
        return now.time * self.kp


@pytest.mark.parametrize(
    ("force", "words"),
    [
        (
            Servo("rail", 1, reads="joints.rail.acceleration"),
            "servo: a load cannot read .* lowpass",
        ),
        (Servo("rail", 1, reads="joints.rail.positon"), "Did you mean 'joints.rail.position'"),
        (Servo("rail", 1, reads="sensors.late"), "has a delay, which cannot be fed back"),
        (Servo("rial", 1), "forces.servo.joint: there is no joint 'rial'"),
        (Silent("rail", 1), "forces.servo.rates: must return a rate for each state"),
        (Bare("rail", 1), "forces.servo.exert: must yield forces"),
    ],
)
def test_a_mistake_in_a_force_is_named(force, words):
    late = dc.Encoder(joint="rail", delay=0.01)
    with pytest.raises(dc.InputError, match=words):
        dc.simulate(slide(force, sensors={"late": late}), TIMES)


def test_a_config_can_name_a_user_s_part_with_units(tmp_path):
    path = tmp_path / "servo.toml"
    path.write_text(
        "format = 1\n[bodies.block]\nmass = 2\ninertia = 1\n"
        '[joints.rail]\ntype = "prismatic"\nchild = "block"\n'
        '[forces.servo]\ntype = "test_servo"\njoint = "rail"\nkp = "0.05 N/mm"\n'
    )
    assert dc.load(path).mechanism.values()["forces.servo.kp"] == pytest.approx(50)


@pytest.mark.parametrize("taken", ["tanh", "Hertz"])
def test_a_kind_that_is_taken_is_refused_and_ours_stays(taken):
    with pytest.raises(dc.InputError, match=f"'{taken}' is taken by diffclear"):

        class Mine(dc.AbstractFrictionCurve):
            kind = taken

            def __call__(self, slip):
                return slip

    joint = dc.Prismatic(child="block", friction={"law": "tanh", "dynamic": 0.1})
    assert type(joint.friction) is dc.TanhFriction


def test_a_class_may_be_defined_again_as_in_a_notebook():
    for _ in range(2):

        class Mine(dc.AbstractFrictionCurve):
            kind = "test_mine"

            def __call__(self, slip):
                return slip

    assert type(dc.Prismatic(child="block", friction={"law": "test_mine"}).friction) is Mine


def test_a_joint_and_a_sensor_of_one_s_own_keep_to_the_closed_form():
    class Flexure(dc.AbstractJoint):
        stiffness: float
        initial: dict

        def motions(self):
            return self.slides("x", "z"), self.turns("y")

        def passive(self, state):
            return [-self.stiffness * coordinate for coordinate in state.position]

    class Radius(dc.AbstractSensor):
        def si_unit(self, mechanism):
            return "m"

        def quantity(self, now):
            return jnp.linalg.norm(now["bodies.block.position"])

    flexure = Flexure(8, {"position": [0.3, 0.4], "angle": 0.1}, child="block")
    mechanism = dc.Mechanism(
        bodies={"block": dc.Body(mass=2.0, inertia=(1.0, 0.5, 1.0))},
        joints={"flexure": flexure},
        sensors={"radius": Radius(gain=2.0)},
    )
    run = dc.simulate(mechanism, TIMES)
    assert run.sensors["radius"] == pytest.approx(np.abs(np.cos(2 * TIMES)), abs=1e-6)
    assert run["joints.flexure.angle"] == pytest.approx(0.1 * np.cos(4 * TIMES), abs=1e-6)


def test_a_contact_law_of_one_s_own_gives_a_linear_spring_s_depth():
    class Linear(dc.AbstractContact):
        stiffness: float

        def bind(self, curvature):
            return lambda penetration, rate, impact_speed: self.stiffness * penetration

    stop = dc.Stop(upper=0.0, contact=Linear(200))
    rail = dc.Prismatic(child="block", stops={"position": stop}, initial={"velocity": 1.0})
    block = dc.Mechanism(bodies={"block": dc.Body(mass=2.0, inertia=1.0)}, joints={"rail": rail})
    assert dc.simulate(block, [np.pi / 20])["joints.rail.position"][0] == pytest.approx(0.1, 1e-5)


def test_a_pose_of_the_wrong_shape_is_refused():
    class Flat(dc.AbstractCustomJoint):
        def pose(self, angle):
            return (0, angle), (0, 0, angle)

    body = dc.Body(mass=1.0, inertia=1.0)
    mechanism = dc.Mechanism(bodies={"nut": body}, joints={"screw": Flat(child="nut")})
    with pytest.raises(dc.InputError, match="pose: must return a shift and a rotation vector"):
        dc.simulate(mechanism, [0.1])


class Unposed(dc.AbstractCustomJoint):
    def pose(self):
        return 0


BLOCK = slide(Servo("rail", 1))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: dc.Body(mas=1.0), "Body has no argument 'mas'. Did you mean 'mass'"),
        (lambda: dc.Body(1.0), "Body takes its arguments by name: mass"),
        (lambda: dc.Prismatic(child="b", friction=0.1), r"friction: .* a function of \(slip\)"),
        (lambda: dc.Prismatic(child="b", friction=dc.TanhFriction), r"Write TanhFriction\(...\)"),
        (lambda: dc.Prismatic(child="b", friction=lambda v, n: v), r"function of \(slip\), not"),
        (
            lambda: dc.Stop(upper=0.0, contact=lambda depth: depth),
            "penetration, rate, impact_speed",
        ),
        (lambda: dc.JointForce(joint="j", value=lambda t, x: t), r"value: .*function of \(time\)"),
        (lambda: Unposed(child="b"), r"pose: .*function of \(angle\)"),
        (lambda: slide(lambda time: time), "forces.servo: expected a table such as"),
        (lambda: dc.Study("rig.toml"), "mechanism: expected a Mechanism"),
        (lambda: dc.Study(BLOCK, "run.csv"), "recordings: expected a Recording"),
        (lambda: dc.Study(BLOCK, (), ["bodies.block.mass"]), "parameters: expected a dict"),
        (lambda: dc.Study(BLOCK, solver={"tolerance": 1e-3}), "solver: expected a Solver"),
        (lambda: dc.fit(BLOCK), "expected a Study"),
        (lambda: dc.fit(dc.Study(BLOCK), "adam"), "optimizer: expected"),
        (lambda: dc.fit(dc.Study(BLOCK), seed="1"), "seed: expected"),
        (lambda: BLOCK.with_values([1.0]), "values: expected a dict"),
    ],
)
def test_a_wrong_type_or_signature_is_told_what_is_accepted(make, words):
    with pytest.raises(TypeError if words.startswith("Body ") else dc.InputError, match=words):
        make()

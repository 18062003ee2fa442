"""Adam on minibatches of 200 simulated recordings of a driven pendulum, with one compilation.

Each recording has its own name, length, torque input and noise. JAX's own events count the
compilations.
"""

import jax
import numpy as np
import optax

import diffclear as dc

TRUTH = {"bodies.arm.inertia": 0.05, "joints.pin.damping": 0.08, "joints.pin.drag": 0.02}
BOUNDS = dict.fromkeys(TRUTH, (0.005, 0.5))
PENDULUM = dc.Mechanism(
    bodies={"arm": dc.Body(mass=1.0, inertia=0.3, center_of_mass=(0.0, -0.2))},
    joints={"pin": dc.Revolute(child="arm", damping=0.3, drag=0.2)},
    forces={"motor": dc.JointTorque(joint="pin", value=dc.Measured(column="torque"))},
    sensors={"angle": dc.Encoder(joint="pin")},
    gravity=(0.0, -9.81),
)


def record(name, rng):
    """Between 1 and 2 s of the true pendulum, under a random torque."""
    times = np.arange(201) / 100
    inputs = {"torque": np.interp(times, np.linspace(0, 2, 9), rng.normal(0, 0.7, 9))}
    rig = dc.Study(PENDULUM.with_values(TRUTH), dc.Recording(times, {}, inputs=inputs))
    angle = dc.simulate(rig.mechanism, times, outputs=()).sensors["angle"]
    angle, kept = angle + rng.normal(0, 0.005, len(times)), slice(rng.integers(101, 202))
    signals, inputs = {"angle": np.asarray(angle)[kept]}, {"torque": inputs["torque"][kept]}
    return dc.Recording(times[kept], signals, name, inputs=inputs)


def train(recordings=200, batch_size=10, epochs=15, seed=0):
    """The values found, and how many programs were compiled while training."""
    rng = np.random.default_rng(seed)
    data = [record(f"swing {index}", rng) for index in range(recordings)]
    objective = dc.Objective(dc.Study(PENDULUM, data, BOUNDS))
    steps = epochs * recordings // batch_size
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, steps), b2=0.9)

    @jax.jit
    def step(objective, indices, point, state):
        loss, gradient = jax.value_and_grad(objective.batch(indices))(point)
        update, state = optimizer.update(gradient, state)
        return objective.clip(point + update), state, loss

    point = jax.device_put(objective.point())
    state, events = optimizer.init(point), []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    for epoch in range(epochs):
        losses = []
        for indices in rng.permutation(recordings).reshape(-1, batch_size):
            point, state, loss = step(objective, indices, point, state)
            losses.append(float(loss))
        print(f"epoch {epoch + 1:2}   loss {np.mean(losses):.3f}")
    compilations = events.count("/jax/core/compile/backend_compile_duration")
    return jax.device_get(objective.values(point)), compilations


if __name__ == "__main__":
    values, compilations = train()
    for key, value in values.items():
        print(f"{key} = {value:.5g}, where the truth is {TRUTH[key]}")
    print(f"compilations while training: {compilations}")

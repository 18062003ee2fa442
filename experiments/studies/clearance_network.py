"""Train a network on a sweep of simulated manipulators, and read clearances from new records.

python -m experiments.studies.clearance_network [--fit] [--drawn COUNT]

The records are Exudyn's, and all but the first are of rigs that differ from the config. `--fit`
fits each too. `--drawn` adds random rigs with faults, and needs the `benchmark` extra.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import fft, stats

import diffclear

CONFIG = Path(__file__).parents[2] / "configs" / "manipulator.toml"
CLEARANCE = "joints.elbow.clearance"
RECORDS = {"manipulator-gyros": 200e-6, "manipulator-off": 140e-6, "manipulator-rough": 430e-6}
BAND_EDGES = np.array([1.5, 3, 6, 12, 24, 48])
"""In Hz. Above the last, a rig shows details of its contact and structure that the model lacks.
That limit came from experience with the shipped records, so only drawn rigs are a blind test."""


def training_data(study, runs):
    """Noisy signals of shape (runs, sensors, times), and each run's clearance.

    A network copes only with what it has seen vary, so vary all that a real rig may get wrong.
    """
    mechanism, drawn = study.mechanism, study.mechanism.values()
    spreads = {key: stats.loguniform(*unknown.bounds) for key, unknown in study.parameters.items()}
    spreads["joints.elbow.contact.restitution"] = stats.uniform(0.3, 0.69)
    spreads["joints.elbow.contact.stiffness"] = stats.loguniform(1e8, 1e10)
    for key in drawn:
        if key.startswith(("bodies.arm", "forces.")) and key.endswith(
            ("mass", "inertia", "amplitude")
        ):
            spreads[key] = stats.uniform(0.95 * drawn[key], 0.1 * drawn[key])
    for name, signal in diffclear.simulate(mechanism, study.times, outputs=()).sensors.items():
        size = float(signal.std())
        spreads[f"sensors.{name}.noise"] = stats.loguniform(0.005 * size, 0.02 * size)
        spreads[f"sensors.{name}.bias"] = stats.norm(0, 0.01 * size)
        spreads[f"sensors.{name}.gain"] = stats.norm(1, 0.01)
    solver = diffclear.Solver(tolerance=1e-5)
    table = diffclear.sweep(mechanism, spreads, study.times, solver, samples=runs, noise_seed=0)
    table = table.isel(sample=table["ok"])
    return np.stack([table[name] for name in mechanism.sensors], axis=1), table[CLEARANCE].values


def make_features(examples, duration, components=32):
    """A function from signals to standardised features, with its scales taken from `examples`.

    The features are each octave's log power, and the principal components of the slow motion.
    """
    edges = (2 * duration * BAND_EDGES).astype(int)  # Cosine number k has k / (2 duration) Hz.
    sizes = examples.std(axis=(0, 2))[:, None]

    def spectra(signals):
        cosines = fft.dct(signals / sizes, norm="ortho")[..., : edges[-1]]
        powers = np.log(np.add.reduceat(cosines**2, edges[:-1], axis=-1))
        return cosines[..., 1:].reshape(len(signals), -1), powers.reshape(len(signals), -1)

    slow, _ = spectra(examples)
    axes = np.linalg.svd(slow - slow.mean(axis=0), full_matrices=False).Vh[:components].T

    def raw(signals):
        slow, powers = spectra(signals)
        return np.hstack([slow @ axes, powers])

    mean, spread = (moment(raw(examples), axis=0) for moment in (np.mean, np.std))
    return lambda signals: ((raw(signals) - mean) / spread).astype(np.float32)


def train(signals, clearances, duration, steps, seed=0):
    """A function from signals of shape (records, sensors, times) to clearances."""
    features, centre = make_features(signals, duration), np.log(clearances).mean()
    inputs, targets = features(signals), (np.log(clearances) - centre).astype(np.float32)
    key = jax.random.key(seed)
    network = eqx.nn.MLP(inputs.shape[1], "scalar", 128, 3, jax.nn.gelu, dtype=jnp.float32, key=key)
    optimizer = optax.adamw(optax.cosine_decay_schedule(3e-3, steps), weight_decay=0.1)
    state = optimizer.init(eqx.filter(network, eqx.is_array))

    def loss(network, inputs, targets):
        return optax.huber_loss(jax.vmap(network)(inputs), targets, delta=0.05).mean()

    @eqx.filter_jit
    def step(network, state, inputs, targets):
        gradient = eqx.filter_grad(loss)(network, inputs, targets)
        updates, state = optimizer.update(gradient, state, eqx.filter(network, eqx.is_array))
        return eqx.apply_updates(network, updates), state

    for batch in np.random.default_rng(seed).integers(len(inputs), size=(steps, 128)):
        network, state = step(network, state, inputs[batch], targets[batch])
    predict = jax.jit(lambda inputs: jax.vmap(network)(inputs))
    return lambda signals: np.exp(np.asarray(predict(features(signals))) + centre)


def records(drawn):
    """The name, recording and true clearance of each shipped record, and of `drawn` random rigs."""
    for name, truth in RECORDS.items():
        yield name, diffclear.load(CONFIG, CONFIG.parent / f"data/{name}.csv").recordings[0], truth
    for seed in range(1000, 1000 + drawn):
        from experiments.rigs.exudyn_draws import draw

        times, signals, truth, faults = draw("manipulator", seed)
        yield f"rig {seed} {list(faults)}", diffclear.Recording(times, signals), truth[CLEARANCE]


def main(runs=8192, steps=8000, fit=False, drawn=0):
    """Print and return the relative errors: on held-out runs, and on each record."""
    study = diffclear.load(CONFIG, data=[])
    signals, clearances = training_data(study, runs)
    held = len(signals) // 8
    read = train(signals[held:], clearances[held:], study.times[-1], steps)
    held_out = np.abs(read(signals[:held]) / clearances[:held] - 1)
    median, most = np.quantile(held_out, [0.5, 0.9])
    print(f"{held} held-out runs: median error {median:.1%}, and nine in ten within {most:.1%}")

    errors = {}
    read(signals[:1])  # The first call with one record compiles.
    for name, recording, truth in records(drawn):
        record = np.array([[recording.signals[sensor] for sensor in study.mechanism.sensors]])
        began = time.process_time()
        errors[name] = read(record)[0] / truth - 1
        line = f"network {errors[name]:+.1%} in {1e3 * (time.process_time() - began):.1f} ms"
        if fit:
            began = time.process_time()
            result = diffclear.fit(dataclasses.replace(study, recordings=recording), progress=False)
            error = result.parameters[CLEARANCE].value / truth - 1
            line += f", fit {error:+.1%} in {time.process_time() - began:.0f} s"
        print(f"{name}, {1e6 * truth:.0f} µm: {line} of CPU", flush=True)
    return held_out, errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--drawn", type=int, default=0, metavar="COUNT")
    main(**vars(parser.parse_args()))

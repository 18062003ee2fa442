"""Simulated records of a flexible link, an oiled bearing and a wearing pin, made without diffclear.

python -m experiments.rigs.service_records

It needs the `benchmark` extra, and rewrites the files that the examples and the tests read.
"""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

ROOT = Path(__file__).parents[2]


def loose_boom(elements=24, step=5e-6, duration=0.25):
    """`configs/boom.toml` in Exudyn's ANCF cable elements: times, pin, tip, and the root's rate."""
    from experiments.rigs.exudyn_models import exudyn, items

    length, mass, bending, axial, clearance, radius = 0.6, 0.5, 20.0, 2e6, 2e-4, 5e-3
    lag = 2 * 0.02 / (15.418206 * np.sqrt(bending / (mass * length**3)))
    container = exudyn.SystemContainer()
    system, size = container.AddSystem(), length / elements
    nodes = [
        system.AddNode(items.NodePoint2DSlope1(referenceCoordinates=[i * size, 0, 1, 0]))
        for i in range(elements + 1)
    ]
    for i in range(elements):
        cable = items.ObjectANCFCable2D(
            nodeNumbers=nodes[i : i + 2],
            length=size,
            massPerLength=mass / length,
            bendingStiffness=bending,
            axialStiffness=axial,
            bendingDamping=lag * bending,
            axialDamping=lag * axial,
        )
        weight = system.AddMarker(items.MarkerBodyMass(bodyNumber=system.AddObject(cable)))
        system.AddLoad(items.LoadMassProportional(markerNumber=weight, loadVector=[0, -9.81, 0]))
    ground = items.MarkerBodyPosition(bodyNumber=system.AddObject(items.ObjectGround()))
    memory = items.NodeGenericData(
        initialCoordinates=[clearance, 0, 0, 0], numberOfDataCoordinates=4
    )
    pin = system.AddMarker(items.MarkerNodePosition(nodeNumber=nodes[0]))
    system.AddObject(
        items.ObjectContactSphereSphere(
            markerNumbers=[pin, system.AddMarker(ground)],
            nodeNumber=system.AddNode(memory),
            spheresRadii=[radius - clearance, radius],
            isHollowSphere1=True,
            contactStiffness=1e7,
            contactStiffnessExponent=1.5,
            impactModel=1,
            restitutionCoefficient=0.6,
            minimumImpactVelocity=0.1,
        )
    )
    kinds = exudyn.OutputVariableType
    read = (0, kinds.Coordinates), (0, kinds.Coordinates_t), (-1, kinds.Position)
    options = {"storeInternal": True, "writeToFile": False}
    sensors = [
        system.AddSensor(items.SensorNode(nodeNumber=nodes[i], outputVariableType=kind, **options))
        for i, kind in read
    ]
    system.Assemble()
    settings = exudyn.SimulationSettings()
    settings.solution.file.write = False
    settings.solution.sensors.writePeriod = 5e-4
    settings.linearSolverType = exudyn.LinearSolverType.EigenSparse
    stepping = settings.timeIntegration
    stepping.endTime, stepping.numberOfSteps = duration, round(duration / step)
    stepping.newton.useModifiedNewton, stepping.newton.absoluteTolerance = True, 1e-5
    stepping.discontinuous.iterationTolerance = 1.0
    system.SolveDynamic(settings)
    (times, x, y, dx, dy), (_, _, _, u, v), tip = (system.GetSensorStoredData(s).T for s in sensors)
    return times, np.c_[x, y], tip[1:3].T, ((1 + dx) * v - dy * u) / ((1 + dx) ** 2 + dy**2)


def oiled_rotor(viscosity=0.027, clearance=60e-6):
    """`configs/oiled_bearing.toml`, with the film's pressure summed round it: times and offsets."""
    mass, unbalance, speed, radius, length = 20.0, 2e-4, 50 * np.pi, 0.02, 0.015
    angles = 2 * np.pi * np.arange(2000) / 2000
    normals = np.array([np.cos(angles), np.sin(angles)])

    def rates(time, state):
        (x, y), velocity = state[:2], state[2:]
        film = clearance - state[:2] @ normals
        thinning = (velocity - speed / 2 * np.array([-y, x])) @ normals
        pressure = np.maximum(viscosity * length**3 * thinning / film**3, 0)  # Summed along z.
        force = -2 * np.pi * radius * np.mean(pressure * normals, axis=1)
        whirl = unbalance * speed**2 * np.array([np.cos(speed * time), np.sin(speed * time)])
        return [*velocity, *(force / mass + whirl + (0, -9.81))]

    times = np.arange(601) / 2000
    run = solve_ivp(rates, times[[0, -1]], np.zeros(4), "Radau", times, rtol=1e-9, atol=1e-14)
    return times, run.y[:2].T


def sunk(slip, coefficient, load=1000.0, radius=0.01, length=0.02, clearance=50e-6):
    """How far a hard pin under a steady load has worn into its bush, after a distance of slip."""

    def excess(half):
        worn = clearance * radius * length * (half / np.cos(half) - np.sin(half))
        return worn - coefficient * load * slip

    return clearance / np.cos(brentq(excess, 0, np.pi / 2 - 1e-9)) - clearance


def save(path, heading, times, signals, noise=0.01):
    signals = np.reshape(signals, (len(times), -1))
    scatter = np.random.default_rng(0).standard_normal(signals.shape)
    table = np.c_[times, signals + noise * signals.std(axis=0) * scatter]
    np.savetxt(ROOT / path, table, "%.8g", ",", header=heading, comments="")


if __name__ == "__main__":
    times, pin, tip, rate = loose_boom()
    _, coarse_pin, coarse_tip, _ = loose_boom(12)
    print(f"Half the elements move the pin by {np.abs(pin - coarse_pin).max():.2g} m")
    print(f"and the tip by {np.abs(tip - coarse_tip).max():.2g} m")
    save("tests/data/loose-boom.csv", "t,pin_x,pin_y,tip_x,tip_y", times, np.c_[pin, tip], 0.0)
    save("configs/data/boom.csv", "time (s),root_rate (rad/s)", times, rate, 0.002)
    save("configs/data/oiled-bearing.csv", "time (s),probe_x (m),probe_y (m)", *oiled_rotor())
    print("Inspections for configs/worn_pin.toml, with a noise of 1 um:")
    for days, error in zip(
        range(0, 151, 30), np.random.default_rng(0).normal(0, 1, 6), strict=True
    ):
        slip = days * 4000 * 2 * np.pi * (0.01 - 50e-6)
        print(f"  day {days}: {50 + 1e6 * sunk(slip, 8e-16) / 2 + error:.1f} um")

"""Two mechanisms in Exudyn: the rival in the benchmark, and an independent source of data."""

import contextlib
import io
import sys

import numpy as np

sys.exudynFast = True  # Selects the build without range checks; it must precede the import.
with contextlib.redirect_stdout(io.StringIO()):
    import exudyn
    from exudyn import itemInterface as items
    from exudyn.advancedUtilities import CreateSymbolicUserFunction

exudyn.config.suppressWarnings = True
exudyn.config.printToConsole = False

RADIUS = 0.01


X, Y, TURN = (getattr(exudyn.JointType, n) for n in ("PrismaticX", "PrismaticY", "RevoluteZ"))


def add_tree(system, links, velocities, coordinates=None):
    """A link is its joint, parent, offset along x, mass, centre along x and inertia."""
    joints, parents, offsets, masses, centres, inertias = map(list, zip(*links, strict=True))
    node = system.AddNode(
        items.NodeGenericODE2(
            referenceCoordinates=[0] * len(links),
            initialCoordinates=coordinates or [0] * len(links),
            initialCoordinates_t=velocities,
            numberOfODE2Coordinates=len(links),
        )
    )
    tree = items.ObjectKinematicTree(
        nodeNumber=node,
        jointTypes=joints,
        linkParents=parents,
        jointTransformations=exudyn.Matrix3DList([np.eye(3)] * len(links)),
        jointOffsets=exudyn.Vector3DList([[at, 0, 0] for at in offsets]),
        linkMasses=masses,
        linkCOMs=exudyn.Vector3DList([[at, 0, 0] for at in centres]),
        linkInertiasCOM=exudyn.Matrix3DList([np.eye(3) * inertia for inertia in inertias]),
    )
    return node, system.AddObject(tree)


def add_markers(system, tree, places):
    """A place is a link, or -1 for the ground, and an offset along its x."""
    markers = []
    for link, at in places:
        if link == -1:
            marker = items.MarkerBodyRigid(bodyNumber=system.AddObject(items.ObjectGround()))
        else:
            marker = items.MarkerKinematicTreeRigid(objectNumber=tree, linkNumber=link)
        marker.localPosition = [at, 0, 0]
        markers.append(system.AddMarker(marker))
    return markers


def add_journal(
    system, tree, places, clearance, stiffness, restitution, friction, exponent=1.5, impact_model=1
):
    """A sphere in a hollow sphere. `places` has the link and the offset of each."""
    memory = items.NodeGenericData(
        initialCoordinates=[clearance, 0, 0, 0], numberOfDataCoordinates=4
    )
    system.AddObject(
        items.ObjectContactSphereSphere(
            markerNumbers=add_markers(system, tree, places),
            nodeNumber=system.AddNode(memory),
            spheresRadii=[RADIUS - clearance, RADIUS],
            isHollowSphere1=True,
            contactStiffness=stiffness,
            contactStiffnessExponent=exponent,
            impactModel=impact_model,
            restitutionCoefficient=restitution,
            minimumImpactVelocity=1e-3,
            dynamicFriction=friction,
            frictionProportionalZone=1e-3,
        )
    )


def add_sine(system, node, coordinate, amplitude, frequency, phase=0.0):
    """A load on one coordinate. The function returned must be kept alive as long as the system."""

    def sine(mbs, t, load):
        return load * exudyn.symbolic.sin(2 * np.pi * frequency * t + phase)

    marker = system.AddMarker(items.MarkerNodeCoordinate(nodeNumber=node, coordinate=coordinate))
    function = CreateSymbolicUserFunction(
        system, sine, "loadUserFunction", itemTypeName="LoadCoordinate"
    )
    system.AddLoad(
        items.LoadCoordinate(markerNumber=marker, load=amplitude, loadUserFunction=function)
    )
    return function


def assembled(system, node, stiffness, duration, *kept_alive):
    kinds = exudyn.OutputVariableType.Coordinates, exudyn.OutputVariableType.Coordinates_t
    sensors = [
        items.SensorNode(
            nodeNumber=node, outputVariableType=k, storeInternal=True, writeToFile=False
        )
        for k in kinds
    ]
    sensors = [*map(system.AddSensor, sensors)]
    system.Assemble()
    return system, sensors, stiffness, duration, kept_alive


def slider_crank(clearance, stiffness=66101983978.96845):
    """The crank's huge inertia imposes its speed, so no constraint needs an implicit solver."""
    container, speed = exudyn.SystemContainer(), 5000 * np.pi / 30
    system = container.AddSystem()
    links = [
        (TURN, -1, 0, 0.3, 0.025, 1e12),
        (TURN, 0, 0.05, 0.21, 0.06, 2.5e-4),
        (X, -1, 0.17, 0.14, 0, 1e-4),
    ]
    node, tree = add_tree(system, links, [speed, -speed * (1 + 0.05 / 0.12), 0])
    add_journal(system, tree, ((2, 0), (1, 0.12)), clearance, stiffness, 0.9, 0.0)
    return assembled(system, node, stiffness, 0.024, container)


def manipulator(clearance, restitution=0.9, friction=0.1):
    """The elbow has two extra slides, coordinates 4 and 5, which are its eccentricity."""
    container = exudyn.SystemContainer()
    system = container.AddSystem()
    links = [
        (X, -1, 0, 0, 0, 0),
        (Y, 0, 0, 0, 0, 0),
        (TURN, 1, 0, 1200, 0, 200),
        (TURN, 2, 0.5, 2.513, 0.5, 0.21),
        (X, 3, 1, 0, 0, 0),
        (Y, 4, 0, 0, 0, 0),
        (TURN, 5, 0, 4.021, 0.8, 0.859),
    ]
    node, tree = add_tree(system, links, [0] * 7)
    add_journal(system, tree, ((6, 0), (3, 1)), clearance, 1e9, restitution, friction)
    functions = [add_sine(system, node, 3, 1.2, 1.0), add_sine(system, node, 6, 0.5, 1.0)]
    return assembled(system, node, 1e9, 2.0, container, functions)


def solve(model, *, tolerance, max_step, gap_tolerance, duration=None, period=1e-3):
    """Times, coordinates and velocities, at the first step that ends after each `period`."""
    system, sensors, stiffness, whole, _ = model
    duration = duration or whole
    settings = exudyn.SimulationSettings()
    settings.solution.file.write = False
    settings.solution.sensors.writePeriod = period
    stepping = settings.timeIntegration
    stepping.endTime = duration
    stepping.numberOfSteps = round(duration / max_step)
    stepping.absoluteTolerance = stepping.relativeTolerance = tolerance
    stepping.minimumStepSize = 1e-16
    stepping.discontinuous.iterationTolerance = gap_tolerance * stiffness  # As Exudyn counts it.
    stepping.explicit.computeEndOfStepAccelerations = False
    system.SolveDynamic(settings, solverType=exudyn.DynamicSolverType.DOPRI5)
    positions, velocities = (system.GetSensorStoredData(sensor) for sensor in sensors)
    return positions[:, 0], positions[:, 1:], velocities[:, 1:]

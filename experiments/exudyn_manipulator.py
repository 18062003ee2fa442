"""The space manipulator in Exudyn: the rival in the benchmark, and an independent data source."""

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

RADIUS = 0.01


def build(clearance, restitution, friction):
    """A kinematic tree whose elbow has two extra slides, closed by a sphere in a hollow sphere."""
    container = exudyn.SystemContainer()
    system = container.AddSystem()
    node = system.AddNode(
        items.NodeGenericODE2(
            referenceCoordinates=[0] * 7,
            initialCoordinates=[0] * 7,
            initialCoordinates_t=[0] * 7,
            numberOfODE2Coordinates=7,
        )
    )
    x, y, turn = (getattr(exudyn.JointType, n) for n in ("PrismaticX", "PrismaticY", "RevoluteZ"))
    tree = system.AddObject(
        items.ObjectKinematicTree(
            nodeNumber=node,
            jointTypes=[x, y, turn, turn, x, y, turn],
            linkParents=list(range(-1, 6)),
            jointTransformations=exudyn.Matrix3DList([np.eye(3)] * 7),
            jointOffsets=exudyn.Vector3DList([[at, 0, 0] for at in (0, 0, 0, 0.5, 1, 0, 0)]),
            linkMasses=[0, 0, 1200, 2.513, 0, 0, 4.021],
            linkCOMs=exudyn.Vector3DList([[at, 0, 0] for at in (0, 0, 0, 0.5, 0, 0, 0.8)]),
            linkInertiasCOM=exudyn.Matrix3DList(
                [np.eye(3) * inertia for inertia in (0, 0, 200, 0.21, 0, 0, 0.859)]
            ),
        )
    )
    journal, bearing = (
        system.AddMarker(
            items.MarkerKinematicTreeRigid(objectNumber=tree, linkNumber=link, localPosition=at)
        )
        for link, at in ((6, [0, 0, 0]), (3, [1, 0, 0]))
    )
    memory = items.NodeGenericData(
        initialCoordinates=[clearance, 0, 0, 0], numberOfDataCoordinates=4
    )
    system.AddObject(
        items.ObjectContactSphereSphere(
            markerNumbers=[journal, bearing],
            nodeNumber=system.AddNode(memory),
            spheresRadii=[RADIUS - clearance, RADIUS],
            isHollowSphere1=True,
            contactStiffness=1e9,
            contactStiffnessExponent=1.5,
            impactModel=1,
            restitutionCoefficient=restitution,
            minimumImpactVelocity=1e-3,
            dynamicFriction=friction,
            frictionProportionalZone=1e-3,
        )
    )
    functions = []
    for coordinate, amplitude in ((3, 1.2), (6, 0.5)):
        marker = system.AddMarker(
            items.MarkerNodeCoordinate(nodeNumber=node, coordinate=coordinate)
        )
        function = CreateSymbolicUserFunction(
            system, _sine, "loadUserFunction", itemTypeName="LoadCoordinate"
        )
        load = items.LoadCoordinate(markerNumber=marker, load=amplitude, loadUserFunction=function)
        system.AddLoad(load)
        functions.append(function)
    sensors = [
        system.AddSensor(
            items.SensorNode(
                nodeNumber=node, outputVariableType=output, storeInternal=True, writeToFile=False
            )
        )
        for output in (
            exudyn.OutputVariableType.Coordinates,
            exudyn.OutputVariableType.Coordinates_t,
        )
    ]
    system.Assemble()
    return system, sensors, (container, functions)  # Exudyn needs the last two kept alive.


def _sine(mbs, t, load):
    return load * exudyn.symbolic.sin(2 * np.pi * t)


def solve(model, *, tolerance, max_step, gap_tolerance, duration=2.0, period=1e-3):
    """Times, coordinates and velocities, at the first step that ends after each `period`."""
    system, sensors, _ = model
    settings = exudyn.SimulationSettings()
    settings.solution.file.write = False
    settings.solution.sensors.writePeriod = period
    stepping = settings.timeIntegration
    stepping.endTime = duration
    stepping.numberOfSteps = round(duration / max_step)
    stepping.absoluteTolerance = stepping.relativeTolerance = tolerance
    stepping.minimumStepSize = 1e-13
    stepping.discontinuous.iterationTolerance = gap_tolerance * 1e9  # Its error is stiffness * gap.
    stepping.explicit.computeEndOfStepAccelerations = False
    system.SolveDynamic(settings, solverType=exudyn.DynamicSolverType.DOPRI5)
    positions, velocities = (system.GetSensorStoredData(sensor) for sensor in sensors)
    return positions[:, 0], positions[:, 1:], velocities[:, 1:]

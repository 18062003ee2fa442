"""Differentiable multibody simulation, for finding joint clearance, restitution and friction.

Importing diffclear switches JAX to float64 and sets one XLA flag, both for the whole process.
"""

from . import _runtime

_runtime.configure()

# ruff: noqa: E402
from . import laws
from ._errors import ComputationError, InputError
from .files.config import load
from .identification.fit import fit
from .identification.objective import Objective
from .identification.parameters import Parameter
from .identification.plan import plan
from .identification.recording import Recording
from .identification.result import FitResult
from .identification.study import Study
from .laws.contact import BaiZhao, Hertz, Liu
from .laws.friction import RampFriction, StaticDynamicFriction, TanhFriction
from .mechanism.body import Body
from .mechanism.forces import Force, JointForce, JointTorque, Spring, Torque
from .mechanism.joints.fixed import Fixed
from .mechanism.joints.free import Free
from .mechanism.joints.planar import Planar
from .mechanism.joints.prismatic import Prismatic
from .mechanism.joints.revolute import Revolute
from .mechanism.measured import Measured
from .mechanism.mechanism import Mechanism
from .mechanism.sensors import (
    Accelerometer,
    DriveSensor,
    Encoder,
    Gyro,
    LoadCell,
    PositionSensor,
    Sensor,
    VelocitySensor,
)
from .mechanism.signals import Sine, Step, Table
from .simulation.run import Run, simulate
from .simulation.solver import Solver

__all__ = [
    "Accelerometer",
    "BaiZhao",
    "Body",
    "ComputationError",
    "DriveSensor",
    "Encoder",
    "FitResult",
    "Fixed",
    "Force",
    "Free",
    "Gyro",
    "Hertz",
    "InputError",
    "JointForce",
    "JointTorque",
    "Liu",
    "LoadCell",
    "Measured",
    "Mechanism",
    "Objective",
    "Parameter",
    "Planar",
    "PositionSensor",
    "Prismatic",
    "RampFriction",
    "Recording",
    "Revolute",
    "Run",
    "Sensor",
    "Sine",
    "Solver",
    "Spring",
    "StaticDynamicFriction",
    "Step",
    "Study",
    "Table",
    "TanhFriction",
    "Torque",
    "VelocitySensor",
    "fit",
    "laws",
    "load",
    "plan",
    "simulate",
]

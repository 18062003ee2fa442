"""The public names."""

from . import laws
from ._errors import ComputationError, InputError
from .files.config import load
from .files.export.saving import export, save_model
from .files.frames import read_table
from .files.sources import read_recording
from .files.weights import load_law, save_law
from .identification.fit import fit
from .identification.multiple_shooting.estimator import MultipleShooting
from .identification.parameters import Parameter
from .identification.result import FitResult
from .identification.single_shooting.estimator import SingleShooting
from .identification.study import Study
from .identification.synthetic.estimator import SyntheticLikelihood
from .inference.comparison import compare
from .inference.design import design
from .inference.objective import Objective
from .inference.plan import plan
from .laws.anisotropic import AnisotropicFriction
from .laws.bristles import DahlFriction, LuGreFriction
from .laws.contact import AbstractContact, BaiZhao, Hertz, Liu
from .laws.curves import (
    BrownMcPheeFriction,
    RampFriction,
    StaticDynamicFriction,
    StribeckFriction,
    TanhFriction,
)
from .laws.friction import AbstractFriction, AbstractFrictionCurve
from .laws.rigid import Rigid
from .laws.stiction import StictionFriction
from .laws.viscous import Impact, KelvinVoigt
from .mechanism.beams.beam import Beam
from .mechanism.body import Body
from .mechanism.contacts import EllipseContact, PointContact, SphereContact
from .mechanism.curves import Circle, Spline
from .mechanism.electromagnet import Electromagnet
from .mechanism.forces import AbstractForce, Force, JointForce, JointTorque, Spring, Torque
from .mechanism.joints.base import AbstractJoint
from .mechanism.joints.custom import AbstractCustomJoint
from .mechanism.joints.cylindrical import Cylindrical
from .mechanism.joints.fixed import Fixed
from .mechanism.joints.free import Free
from .mechanism.joints.general import General
from .mechanism.joints.latch import Latch
from .mechanism.joints.oil import Oil
from .mechanism.joints.planar import Planar
from .mechanism.joints.point_on_curve import PointOnCurve
from .mechanism.joints.prismatic import Prismatic
from .mechanism.joints.radial_gap import RadialGap
from .mechanism.joints.revolute import InPlaneGap, Revolute
from .mechanism.joints.slider_gap import SliderGap
from .mechanism.joints.slot import Slot
from .mechanism.joints.spherical import Spherical, SphericalGap
from .mechanism.joints.stops import Stop
from .mechanism.joints.transmission import Gear, Screw
from .mechanism.joints.universal import Universal
from .mechanism.joints.wear import Wear
from .mechanism.measured import Measured
from .mechanism.mechanism import Mechanism
from .mechanism.motor import DCMotor
from .mechanism.pid import PID
from .mechanism.sensors import (
    AbstractSensor,
    AccelerationSensor,
    Accelerometer,
    DriveSensor,
    Encoder,
    Gyro,
    LoadCell,
    PositionSensor,
    Sensor,
    VelocitySensor,
)
from .mechanism.signals import Pulses, Sine, Step, Table
from .mechanism.states import Snapshot
from .monitoring.trend import Trend, trend
from .monitoring.wear_forecast import Inspection, WearForecast, forecast_wear
from .recordings.recording import Recording
from .report.page import write_report
from .robotics.limits import Limits
from .simulation.ode.interface import Ode
from .simulation.rigid.equations import RigidRun, moreau
from .simulation.rigid.matrices import Coulomb
from .simulation.run import Run, simulate
from .simulation.solver import Solver
from .sweeps.sweep import sweep
from .tolerancing.study import ToleranceStudy, tolerance_study

__all__ = [
    "PID",
    "AbstractContact",
    "AbstractCustomJoint",
    "AbstractForce",
    "AbstractFriction",
    "AbstractFrictionCurve",
    "AbstractJoint",
    "AbstractSensor",
    "AccelerationSensor",
    "Accelerometer",
    "AnisotropicFriction",
    "BaiZhao",
    "Beam",
    "Body",
    "BrownMcPheeFriction",
    "Circle",
    "ComputationError",
    "Coulomb",
    "Cylindrical",
    "DCMotor",
    "DahlFriction",
    "DriveSensor",
    "Electromagnet",
    "EllipseContact",
    "Encoder",
    "FitResult",
    "Fixed",
    "Force",
    "Free",
    "Gear",
    "General",
    "Gyro",
    "Hertz",
    "Impact",
    "InPlaneGap",
    "InputError",
    "Inspection",
    "JointForce",
    "JointTorque",
    "KelvinVoigt",
    "Latch",
    "Limits",
    "Liu",
    "LoadCell",
    "LuGreFriction",
    "Measured",
    "Mechanism",
    "MultipleShooting",
    "Objective",
    "Ode",
    "Oil",
    "Parameter",
    "Planar",
    "PointContact",
    "PointOnCurve",
    "PositionSensor",
    "Prismatic",
    "Pulses",
    "RadialGap",
    "RampFriction",
    "Recording",
    "Revolute",
    "Rigid",
    "RigidRun",
    "Run",
    "Screw",
    "Sensor",
    "Sine",
    "SingleShooting",
    "SliderGap",
    "Slot",
    "Snapshot",
    "Solver",
    "SphereContact",
    "Spherical",
    "SphericalGap",
    "Spline",
    "Spring",
    "StaticDynamicFriction",
    "Step",
    "StictionFriction",
    "Stop",
    "StribeckFriction",
    "Study",
    "SyntheticLikelihood",
    "Table",
    "TanhFriction",
    "ToleranceStudy",
    "Torque",
    "Trend",
    "Universal",
    "VelocitySensor",
    "Wear",
    "WearForecast",
    "compare",
    "design",
    "export",
    "fit",
    "forecast_wear",
    "laws",
    "load",
    "load_law",
    "moreau",
    "plan",
    "read_recording",
    "read_table",
    "save_law",
    "save_model",
    "simulate",
    "sweep",
    "tolerance_study",
    "trend",
    "write_report",
]

"""Builds a rig for engine.c, assembles it, runs it and reads its sensors, all in SI units."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import optimize, signal
from scipy.spatial.transform import Rotation

ROW, PIN, SPRING, AXIAL, LOAD, DRIVE, SHAKE, BACKLASH, WORK, COG = range(10)
DOFS = ["x", "y", "z", "rx", "ry", "rz"]
GROUND, DT = 0, 2e-5  # the first body; the time between stored states


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [
                "cc",
                "-O2",
                "-shared",
                "-fPIC",
                "-o",
                f"{folder}/engine.so",
                Path(__file__).with_suffix(".c"),
                "-lm",
            ],
            check=True,
        )
        return ctypes.CDLL(f"{folder}/engine.so")


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def vec(p):
    return np.r_[p, 0, 0][:3].astype(float)


def latched_damping(e):
    """The factor a in K d^1.5 (1 + a d'/v) that rebounds at e."""
    return optimize.brentq(
        lambda a: a * (1 + e) - np.log((1 + a) / (1 - a * e)), 1e-3, 1 / e - 1e-12
    )


def tsuji_damping(e, mass):
    """The factor in K d^1.5 + factor K^0.5 d^0.25 d', which rebounds at about e for this mass."""
    return -np.log(e) * np.sqrt(5 * mass / (np.log(e) ** 2 + np.pi**2))


class Rig:
    """Points are given in each body's own frame, as on the drawing."""

    def __init__(self, gravity=(0, 0, 0), axes=(0, 1)):
        self.gravity, self.axes = vec(gravity), axes
        self.bodies, self.centres, self.states, self.parts, self.ties = [], [], [], [], []
        self.body(1, 1, free="")

    def body(self, mass, inertia, centre=0, origin=0, angle=0.0, free="x y rz"):
        """`origin` and `angle` (about z, or a rotation vector) need only be rough in a loop."""
        turn = Rotation.from_rotvec([0, 0, angle] if np.ndim(angle) == 0 else angle)
        y = np.zeros(16)
        y[:3], y[3:7] = vec(origin) + turn.apply(vec(centre)), turn.as_quat(scalar_first=True)
        self.bodies.append(
            [mass, *np.broadcast_to(inertia, 3), *(dof in free.split() for dof in DOFS)]
        )
        self.centres.append(vec(centre))
        self.states.append(y)
        return len(self.bodies) - 1

    def crank(self, origin, angle, speed=0.0, sines=()):
        """A body whose angle is angle + speed t + the sum of amplitude sin(omega t + phase)."""
        b = self.body(1, 1, 0, origin, angle + sum(a * np.sin(p) for a, _, p in sines), free="")
        self.states[b][12] = speed + sum(a * w * np.cos(p) for a, w, p in sines)
        for sine in sines:
            self.add(DRIVE, GROUND, b, 5, *sine)
        return b

    def add(self, kind, a, b, *values):
        self.parts.append(np.r_[kind, a, b, values, np.zeros(17 - len(values))])

    def _points(self, a, pa, b, pb):
        return *(vec(pa) - self.centres[a]), *(vec(pb) - self.centres[b])

    def joint(self, a, pa, b, pb, play=None, axes=None):
        """A hinge or a ball. With `play` it is loose, and its bore is in `a`."""
        points, axes = self._points(a, pa, b, pb), list(axes or self.axes)
        self.ties.append((a, b, np.array(points), axes))
        if play:
            self.add(PIN, a, b, *points, *play)
        for axis in () if play else axes:
            self.add(ROW, a, b, *points, *np.eye(3)[axis])

    def spring(self, a, pa, b, pb, stiffness, length, damping):
        self.add(SPRING, a, b, *self._points(a, pa, b, pb), stiffness, length, damping)

    def assemble(self):
        """Close every joint, loose or not, and give the bodies speeds that keep them closed."""
        y, free = np.array(self.states), np.array(self.bodies)[:, 4:].astype(bool)

        def moved(step):
            z = y.copy()
            z[:, :3] += step[:, :3]
            z[:, 3:7] = (Rotation.from_rotvec(step[:, 3:]) * turns(y)).as_quat(scalar_first=True)
            return z

        def gaps(step):
            z = moved(step.reshape(-1, 6))
            R = turns(z).as_matrix()
            return np.concatenate(
                [
                    (z[b, :3] + R[b] @ p[3:] - z[a, :3] - R[a] @ p[:3])[axes]
                    for a, b, p, axes in self.ties
                ]
            )

        for _ in range(12 if self.ties else 0):
            J = np.array([gaps(d) - gaps(-d) for d in 1e-6 * np.eye(free.size)]).T / 2e-6
            step, inverse = np.zeros(free.shape), np.linalg.pinv(J[:, free.ravel()], 1e-8)
            step[free] = -inverse @ gaps(step)
            y = moved(step)
            y[:, 7:13][free] -= inverse @ J @ y[:, 7:13].ravel()
        y[:, 13:] = turns(y).as_rotvec()
        self.states = y
        return self

    def run(self, duration, every=8):
        out = np.zeros((round(duration / DT) + 3, len(self.bodies), 16))
        out[0] = self.states
        bodies, parts = np.array(self.bodies, float), np.array(self.parts)
        library().run(
            len(bodies),
            pointer(bodies),
            len(parts),
            pointer(parts),
            pointer(self.gravity),
            ctypes.c_double(DT / every),
            every,
            len(out),
            pointer(out),
        )
        assert np.isfinite(out).all(), "the run blew up"
        self.t, self.y = DT * np.arange(len(out)), out
        return self

    def gyro(self, b, axis=2):
        return turns(self.y[:, b]).inv().apply(self.y[:, b, 10:13])[:, axis]

    def accelerometer(self, b, at, axis):
        y, R = self.y[:, b], turns(self.y[:, b])
        a = (
            np.gradient(
                y[:, 7:10] + np.cross(y[:, 10:13], R.apply(vec(at) - self.centres[b])), DT, axis=0
            )
            - self.gravity
        )
        for _, _, _, dof, size, omega, phase, *_ in (p for p in self.parts if p[0] == SHAKE):
            a[:, int(dof)] += size * np.sin(omega * self.t + phase)
        return R.inv().apply(a)[:, axis]


def turns(states):
    return Rotation.from_quat(states[:, 3:7], scalar_first=True)


def lowpass(y, hz):
    """A second-order Butterworth filter that starts settled."""
    sos = signal.butter(2, hz, fs=1 / DT, output="sos")
    return signal.sosfilt(sos, y, zi=signal.sosfilt_zi(sos) * y[0])[0]


def ac_coupled(y, hz):
    """A first-order high-pass filter that has had the signal's mean for a long time."""
    return signal.sosfilt(signal.butter(1, hz, "high", fs=1 / DT, output="sos"), y - y.mean())


def ringing(y, hz):
    """A sensor's mount that resonates, with a damping ratio of 5 %."""
    omega = 2 * np.pi * hz
    b, a = signal.bilinear([omega**2], [1, 0.1 * omega, omega**2], 1 / DT)
    return signal.lfilter(b, a, y - y[0]) + y[0]

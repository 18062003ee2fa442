"""Archard wear against the closed forms for a steady load and for a turning one."""

import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import diffclear as dc

K, LOAD, R, L, C, SPEED = 8e-14, 1000.0, 0.01, 0.02, 50e-6, 100.0
PERIOD = 2 * np.pi / SPEED
QUIET = {"progress": False}


def pin(wear=None, stiffness=1e9, **joint):
    return dc.Revolute(
        child="journal",
        clearance=C,
        bearing_radius=R,
        contact=dc.Hertz(stiffness=stiffness, exponent=1, restitution=0.5, reference_speed=1.0),
        speed=SPEED,
        wear={"coefficient": K, "length": L, **(wear or {})},
        **joint,
    )


def steady(**joint):
    """A pin that turns under a load along x, and starts where it will stay."""
    joints = {"pin": pin(initial={"eccentricity": (C + 1e-6, 0.0)}, **joint)}
    bodies = {"journal": dc.Body(mass=1.0, inertia=1e-3)}
    return dc.Mechanism(bodies=bodies, joints=joints, gravity=(LOAD, 0.0))


def sunk(slip):
    """The depth of the scar after a distance of slip."""

    def excess(half):
        return C * R * L * (half / np.cos(half) - np.sin(half)) - K * LOAD * slip

    return C / np.cos(brentq(excess, 0, np.pi / 2 - 1e-9)) - C


@pytest.mark.slow
def test_the_volume_is_archards_and_lies_where_each_part_was_loaded():
    mechanism = steady(wear={"journal_coefficient": K / 4}, bearing_on="child")

    def worn(coefficient):
        changed = mechanism.with_values({"joints.pin.wear.coefficient": coefficient})
        run = dc.simulate(changed, [PERIOD])
        depths = run["joints.pin.wear_depth"][0], run["joints.pin.journal_wear_depth"][0]
        return run["joints.pin.wear_volume"][0], depths

    volume, slope, (bearing, journal) = jax.jvp(worn, (K,), (K,), has_aux=True)
    archard = K * LOAD * 2 * np.pi * R
    assert (volume, slope) == pytest.approx((1.25 * archard, archard), rel=2e-3, abs=0)
    # The bearing turns round a fixed pin, and hangs from that side of it which faces the load.
    assert np.asarray(bearing) == pytest.approx(archard / (2 * np.pi * R * L), rel=0.01, abs=0)
    assert np.argmax(journal) == 18 and journal[0] < 1e-9 * journal[18]


@pytest.mark.slow
def test_a_steady_load_beds_the_pin_in():
    cycles = 1e4 / (2 * np.pi * (R - C))
    forecast = dc.forecast_wear(steady(), PERIOD, cycles=cycles, **QUIET)
    for slip, depth in ((1e2, 35.2617e-6), (1e3, 268.047e-6), (1e4, 2560.14e-6)):
        assert sunk(slip) == pytest.approx(depth, rel=1e-5)
        clearance = np.interp(cycles * slip / 1e4, forecast.cycles, forecast.clearance)
        assert 2 * (clearance - C) == pytest.approx(depth, rel=0.02)


MASS = 100.0
FOLD = L / (K * MASS * SPEED**2)
"""The turns in which the offset and the clearance together grow by a factor of e."""


def unbalanced(offset=C, bins=1, **more):
    """A rotor whose load turns with it."""
    body = dc.Body(mass=MASS, inertia=1e-3, center_of_mass=(offset, 0.0))
    seated = C + MASS * SPEED**2 * (offset + C) / 1e10
    start = {"eccentricity": (seated, 0.0), "eccentricity_rate": (0.0, SPEED * seated)}
    joints = {"pin": pin({"bins": bins}, 1e10, initial=start)}
    return dc.Mechanism(bodies={"journal": body}, joints=joints, **more)


def whirled(cycles, factor=1.0):
    return 2 * C * np.exp(factor * np.asarray(cycles) / FOLD) - C


def test_ten_jumps_across_an_e_fold_have_the_error_of_heuns_method():
    """In a bore so large that the wear does not lengthen the path of the slip."""
    mechanism = unbalanced(0.0).with_values({"joints.pin.bearing_radius": 10.0})
    forecast = dc.forecast_wear(mechanism, PERIOD, cycles=FOLD, jump=0.101, **QUIET)
    assert len(forecast.cycles) == 11
    assert forecast.clearance[-1] / C == pytest.approx(2.714081, rel=2e-4)


@pytest.mark.slow
def test_a_turning_load_wears_the_bore_evenly_and_ever_faster():
    forecast = dc.forecast_wear(unbalanced(bins=36), PERIOD, limit=whirled(FOLD), **QUIET)
    assert forecast.cycles_to_limit.value == pytest.approx(FOLD, rel=0.01)
    depth = forecast.mechanism.joints["pin"].wear.depth
    assert np.ptp(depth) < 0.02 * depth.mean()


@pytest.mark.slow
def test_jumps_are_shortened_where_fine_bins_would_make_them_unstable():
    offset = 10 * C
    cycles = 0.05 * FOLD
    forecast = dc.forecast_wear(unbalanced(offset, bins=72), PERIOD, cycles=cycles, **QUIET)
    growth = (offset + C) * np.expm1(cycles / FOLD)
    assert forecast.clearance[-1] - C == pytest.approx(growth, rel=0.01)


@pytest.mark.slow
def test_a_turning_load_wears_lobes_away():
    """The pin bears longest on the crests, since it turns the most there."""
    lobes = 1e-3 * C * (1 + np.cos(2 * np.pi * 6 * np.arange(36) / 36))
    mechanism = unbalanced(bins=36).with_values({"joints.pin.wear.depth": lobes})
    forecast = dc.forecast_wear(mechanism, PERIOD, cycles=0.3 * FOLD, **QUIET)
    depth = forecast.mechanism.joints["pin"].wear.depth
    assert abs(np.fft.rfft(depth)[6]) < 0.2 * abs(np.fft.rfft(lobes)[6])


@pytest.mark.slow
def test_inspections_give_the_coefficient_and_the_life():
    ages, noise = FOLD * np.linspace(0, 0.25, 6), np.random.default_rng(0).normal(0, 1e-6, 6)
    inspections = [
        {"cycles": age, "clearance": clearance, "margin": 2e-6}
        for age, clearance in zip(ages, whirled(ages, 2.0) + noise, strict=True)
    ]
    forecast = dc.forecast_wear(
        unbalanced(), PERIOD, limit=whirled(FOLD), inspections=inspections, **QUIET
    )
    for estimate, truth in ((forecast.coefficient, 2 * K), (forecast.cycles_to_limit, FOLD / 2)):
        assert estimate.usable and estimate.value == pytest.approx(truth, rel=0.05, abs=0)
        assert estimate.interval[0] < truth < estimate.interval[1]
    assert forecast.clearance[-1] == pytest.approx(whirled(FOLD), rel=0.01)

    level = [{**row, "clearance": C + e} for row, e in zip(inspections, noise, strict=True)]
    forecast = dc.forecast_wear(unbalanced(), PERIOD, limit=1.2 * C, inspections=level, **QUIET)
    assert not forecast.coefficient.usable and "no clear growth" in forecast.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "limit: is missing"),
        ({"limit": C / 2}, "limit: must be above the clearance"),
        ({"cycles": 1e6, "joint": "pen"}, "joint: .*Choose from 'pin'"),
        ({"cycles": 1e6, "inspections": [{"cycles": 0, "clearance": C}]}, "otherwise three"),
        ({"cycles": 1e6, "inspections": [{"cycles": 0}]}, r"inspections\.0\.clearance: is missing"),
    ],
)
def test_a_wrong_forecast_is_refused(options, message):
    with pytest.raises(dc.InputError, match=message):
        dc.forecast_wear(steady(), PERIOD, **options)

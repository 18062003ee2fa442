"""A cluster that cannot do the work says so. Each one here lives in this process, on loopback."""

import threading

import numpy as np
import pytest
from models import block

import diffclear as dc
from diffclear import _software
from diffclear.sweeps import cluster

distributed = pytest.importorskip("distributed")

STIFFNESS, TIMES = "joints.rail.stiffness", np.linspace(0, 1, 21)
SPRING = block(stiffness=50.0, initial={"position": 0.1})
STUDY = dc.Study(SPRING, dc.Recording(TIMES, {"x": 0.1 * np.cos(5 * TIMES)}), {STIFFNESS: (9, 99)})


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def test_a_cluster_with_no_workers_stops_a_sweep_and_a_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.1)
    with local_cluster(0) as empty:
        address = empty.scheduler_address
        with pytest.raises(dc.ComputationError, match=f"no workers .* dask worker {address}"):
            dc.sweep(SPRING, {STIFFNESS: [1, 2]}, TIMES, out=tmp_path / "a.nc", client=address)
        with pytest.raises(dc.ComputationError, match="no workers"):
            dc.fit(STUDY, client=address)
    assert not any(tmp_path.iterdir())


def test_a_worker_with_another_version_is_named(monkeypatch):
    version = _software.metadata.version

    def older_on_the_worker(name):
        is_worker = threading.current_thread() is not threading.main_thread()
        return "0.4.1" if is_worker and name == "jax" else version(name)

    monkeypatch.setattr(_software.metadata, "version", older_on_the_worker)
    with (
        local_cluster(1) as other,
        pytest.raises(dc.InputError, match=r"worker at tcp.* has jax 0\.4\.1, and this machine"),
    ):
        dc.fit(STUDY, client=other.scheduler_address)


@pytest.mark.slow
def test_a_cluster_gives_the_same_noise_as_this_machine():
    given = SPRING.with_values({"sensors.x.noise": 0.01}), {STIFFNESS: np.arange(1, 9)}, TIMES
    with local_cluster(2) as two:
        there = dc.sweep(*given, noise_seed=3, client=two.scheduler_address)
    np.testing.assert_array_equal(there["x"], dc.sweep(*given, noise_seed=3)["x"])
    assert float((there["x"] - dc.sweep(*given)["x"]).std()) == pytest.approx(0.01, rel=0.2)


@pytest.mark.slow
def test_an_adaptive_cluster_is_waited_for():
    with local_cluster(0) as adaptive, distributed.Client(adaptive) as client:
        adaptive.adapt(minimum=0, maximum=1)
        assert dc.sweep(SPRING, {STIFFNESS: [1, 2]}, TIMES, client=client)["ok"].all()

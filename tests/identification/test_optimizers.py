"""Every kind of optax optimiser descends, is refused with the reason, or is not believed."""

import numpy as np
import optax
import pytest
from optax import contrib

import diffclear as dc
from diffclear.identification.descent import Descent
from diffclear.identification.loss import Linearization

BOTTOM = np.array([0.7, 0.2, 0.4])
CURVATURE = np.array([[2e8, 1e5, 0.0], [1e5, 4e3, 9e3], [0.0, 9e3, 1e6]])
ADAM = optax.adam(1e-2)


class Valley:
    """A quadratic loss whose curvatures differ as a mechanism's do."""

    metric = np.ones(3)

    def loss(self, point):
        return (point - BOTTOM) @ CURVATURE @ (point - BOTTOM) / 2

    def linearize(self, point, earlier=None):
        return Linearization(self.loss(point), CURVATURE @ (point - BOTTOM), CURVATURE)


def descend(optimizer):
    descent = Descent(optimizer)
    return descent.run(Valley(), np.full(3, 0.5), 60, 0.003), descent


WORKING = {
    "accumulated": optax.MultiSteps(ADAM, 100),
    "long warm-up": optax.adam(optax.linear_schedule(0, 1e-3, 10_000)),
    "late start": optax.sgd(optax.linear_schedule(0, 1e-3, 10, transition_begin=500)),
    "lookahead": optax.lookahead(ADAM, 5, 0.5),
    "sam": contrib.sam(optax.sgd(0.1), optax.chain(contrib.normalize(), optax.sgd(0.01))),
}
MORE = {
    "opaque sam": contrib.sam(ADAM, optax.sgd(0.01), opaque_mode=True),
    "polyak": optax.polyak_sgd(),
    "plateau": optax.chain(ADAM, contrib.reduce_on_plateau()),
    "schedule free": contrib.schedule_free_adamw(0.1, warmup_steps=10),
    "if finite": optax.apply_if_finite(ADAM, 3),
    "injected": optax.inject_hyperparams(optax.adam)(1e-2),
    "sophia": contrib.sophia(1e-2),
    "backtracking": optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(10)),
}


@pytest.mark.parametrize(
    "name", [*WORKING, *(pytest.param(n, marks=pytest.mark.slow) for n in MORE)]
)
def test_an_optimiser_reaches_the_bottom(name):
    found, descent = descend((WORKING | MORE)[name])
    assert found.loss < 0.01
    assert not descent.has_stalled


@pytest.mark.parametrize(
    "optimizer",
    [optax.sgd(-1.0), optax.scale(np.nan), optax.scale(np.array([-1.0, 0.0, -1.0]))],
    ids=["uphill", "not finite", "frozen in part"],
)
def test_an_optimiser_that_will_not_go_downhill_is_noticed(optimizer):
    assert descend(optimizer)[1].has_stalled


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [
        (optax.adam, "not adam, which has yet to be called"),
        (optax.MultiSteps, "not MultiSteps, which has yet to be called"),
        ("adam", "expected an optax optimiser"),
        (contrib.dpsgd(0.1, 1.0, 0.1, 0), "cannot be used .* one loss"),
        (optax.multi_transform({"a": ADAM}, {"x": "a"}), "cannot be used .* one vector"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_reason(optimizer, words):
    with pytest.raises(dc.InputError, match=f"^optimizer: .*{words}"):
        descend(optimizer)

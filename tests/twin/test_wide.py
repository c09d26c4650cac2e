import numpy as np
import pytest

import hwqnn
from tests.circuits import device


@pytest.mark.parametrize("observables", [None, ["Z0", "X4 X3", {"Z0": 1.0, "Y2": -2.0}]])
def test_local_terms_are_those_of_each_outputs_cone(observables, rng):
    model = hwqnn.Model.lattice(hwqnn.lattice_graph("fake_manila", 5), layers=1, features=2)
    model = model.observing(observables) if observables else model
    twin = hwqnn.Twin(hwqnn.compile_model(model, device("fake_manila")))
    angles = rng.uniform(-3, 3, (2, 3, model.angle_map.slots))
    outputs, cones = np.arange(model.readouts)[:, None], model.cones
    assert (cones < 0).any()
    for local, dense in ((twin.local_slopes, twin.slopes), (twin.local_shifted, twin.shifted)):
        found, expected = local(angles), dense(angles)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-12)
        for part, whole in zip(found[1:], expected[1:], strict=True):
            np.testing.assert_allclose(
                part[..., cones >= 0], whole[..., outputs, cones][..., cones >= 0], atol=1e-12
            )
    assert not twin.local_slopes(angles)[1][..., cones < 0].any()

import numpy as np
import pytest

from surrogate_net import Network, simplify


@pytest.fixture
def strain_closure(tmp_path):
    """Write a closure built on |S|, which acts in 2-D too. Its surrogate is fitted to inputs up to `reach`."""

    def write(reach=1.0, tolerance=0.005):
        network = Network.random([2, 16, 16, 1], seed=1)
        samples = np.random.default_rng(0).uniform(0, reach, (2000, 2))
        simplify(network, samples, tolerance, "polynomial").save(tmp_path / "model.json")
        (path := tmp_path / "strain.toml").write_text(
            'network = "model.json"\noutputs = ["c"]\nviscosity = "0.05 * c * delta**2 * strain"\n'
            '[inputs]\na = "vorticity / (vorticity + strain + 1e-20)"\nb = "strain / (1 + strain)"\n'
        )
        return path

    return write

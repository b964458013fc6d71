"""A custom codebook learner: cluster the channels by their best beam, and match each beam to its cluster."""

import numpy as np
from numpy.typing import NDArray

import beamgym


class ClusteredCodebook:
    def fit(self, task: beamgym.Task) -> None:
        channels = task.train.channels
        assert channels is not None
        self.decode = task.decode
        beams = np.random.default_rng(task.seed).choice(channels, task.probes, replace=False)
        for _ in range(20):
            self.codebook = np.exp(1j * np.angle(beams)) / np.sqrt(channels.shape[1])
            signals = channels @ self.codebook.conj().T
            serves = abs(signals) == abs(signals).max(axis=1, keepdims=True)
            beams = (serves * signals.conj()).T @ channels  # one step of power iteration in each cluster

    def act(self, obs: NDArray) -> NDArray:
        return self.decode(obs).probed.argmin(axis=1)  # the first unprobed beam


def main(episodes: int = 2000) -> beamgym.Comparison:
    return beamgym.compare({"clustered": ClusteredCodebook(), "dft": "dft"}, "cell", episodes=episodes, probes=16)


if __name__ == "__main__":
    print(main())

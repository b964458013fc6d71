"""Agents whose figures must not depend on the processor's instructions."""

import json
import os
import platform
import subprocess
import sys

import pytest

PLAY = """
import json
import beamgym

gaps_db = {}
for name in ("hierarchical", "compressive", "random", "coarse-to-fine", "knn"):
    for probes in ([4, 2], [8, 4], 12):
        result = beamgym.evaluate(name, probes=probes, split="val", survey_size=2000, episodes=300)
        gaps_db[f"{name} {probes}"] = result.mean_gap_db
print(json.dumps(gaps_db))
"""
WITHOUT_AVX = {"NPY_DISABLE_CPU_FEATURES": "X86_V3", "OPENBLAS_CORETYPE": "Nehalem"}


def gaps_db(variables):
    played = subprocess.run([sys.executable, "-c", PLAY], env=os.environ | variables, capture_output=True, check=True)
    return json.loads(played.stdout)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it turns off instructions of x86")
def test_ties_are_broken_alike_on_every_processor():
    assert gaps_db(WITHOUT_AVX) == pytest.approx(gaps_db({}), abs=0.02)

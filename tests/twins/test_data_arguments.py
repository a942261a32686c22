"""Any library call may be made on an argument that is not differentiated, even under jit."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import glassgrad as gg

DATA = np.sin(np.arange(12.0) ** 2).reshape(4, 3)
SUMMARIES = {
    "masked result": lambda X: np.ma.masked_less(X, 0).mean(),
    "result with extra fields": lambda X: stats.linregress(X[0], X[1]).intercept_stderr,
    "writable buffer": lambda X: Rotation.from_euler("z", 0.3).apply(X).sum(),
    "unsupported argument": lambda X: stats.skew(X, bias=False).sum(),
    "unsupported value": lambda X: cdist(X, X, "canberra").sum(),
}


@pytest.mark.parametrize("transform", [lambda f: f, gg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", SUMMARIES)
def test_the_summary_is_the_librarys_own(name, transform):
    summary = SUMMARIES[name]
    slope = transform(gg.grad(lambda w, X: w * summary(X)))
    for X in (DATA, DATA + DATA**2 - 0.2):
        assert slope(2.0, X) == pytest.approx(summary(X))

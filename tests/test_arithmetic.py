import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evocast.arithmetic import NUMPY, clip, sigmoid, sqrt, tanh, trace, where_present


def everything(a, b):
    return tanh(a * b - 1.0) / sqrt(1.0 + b * b) + abs(a - 5.0), clip(sigmoid(-a) * b, -9.0, 9.0) + 2.0 / (3.0 + a)


@given(st.floats(-2, 2), st.floats(-2, 2))
def test_the_gradient_of_every_operation_matches_finite_differences(a, b):
    formula, h = trace(everything), 1e-6

    def total(a, b):
        first, second = formula.run(NUMPY, a, b)
        return 0.7 * first - 1.3 * second

    numeric = (total(a + h, b) - total(a - h, b)) / (2 * h), (total(a, b + h) - total(a, b - h)) / (2 * h)
    np.testing.assert_allclose(formula.backward().run(NUMPY, a, b, 0.7, -1.3), numeric, atol=1e-7)


def test_nan_and_infinity_are_not_readings():
    (result,) = trace(lambda x: where_present(x, x, -1.0)).run(NUMPY, np.array([2.0, np.nan, np.inf, -np.inf]))
    assert result.tolist() == [2.0, -1.0, -1.0, -1.0]


def test_the_text_of_a_formula_changes_with_its_constants_only():
    assert trace(lambda x: x * 2.0).text == trace(lambda y: y * 2.0).text != trace(lambda x: x * 3.0).text

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_lstm import plain_outputs, random_stack

from evocast.arithmetic import NUMPY
from evocast.errors import InputError
from evocast.networks.stack import HEADS, UNIT, Architecture, untrained


@given(st.integers(1, 2000), st.lists(st.integers(1, 999), min_size=1, max_size=8))
def test_an_architecture_survives_being_written(look_back, layers):
    architecture = Architecture(look_back, tuple(layers))
    assert (
        Architecture.parse(str(architecture))
        == Architecture.parse(str(architecture).replace(",", " , "))
        == architecture
    )


@pytest.mark.parametrize(
    "text", ["", "20", "20:", "50,50", "0:5", "5:0", "5:-1", "5:1.5", "9999:3", "2:" + "1," * 40 + "1"]
)
def test_a_bad_architecture_is_refused(text):
    with pytest.raises(InputError, match="rchitecture"):
        Architecture.parse(text)


def test_weights_are_counted_as_keras_counts_them():
    assert Architecture(20, (50, 50)).weights(1, 1) == 10_400 + 20_200 + 51


@pytest.mark.parametrize("head", HEADS)
def test_the_formulas_and_the_documented_layout_give_a_plain_lstm(head):
    stack, window = random_stack("4:3,5", 2, 3, head), np.random.default_rng(0).normal(size=(4, 2))
    *layers, dense = stack.matrices()
    states = [(np.zeros(width), np.zeros(width)) for width in stack.layers]
    for below in window:
        for index, matrix in enumerate(layers):
            h, c = states[index]
            states[index] = UNIT.run(NUMPY, *(np.r_[below, h, 1] @ matrix).reshape(4, -1), c)
            below = states[index][0]
    np.testing.assert_allclose(HEADS[head].run(NUMPY, np.r_[below, 1] @ dense)[0], plain_outputs(stack, window)[-1, -1])


def test_an_untrained_stack_is_the_zero_network():
    stack = untrained(Architecture(3, (4, 2)), 2, 3, "linear", np.random.default_rng(0))
    stack.check()
    assert stack.matrices()[0].any() and not plain_outputs(stack, np.ones((5, 2))).any()


SOUND = random_stack("3:4", 2, 1)


@pytest.mark.parametrize(
    "damage",
    [
        {"inputs": 3},
        {"outputs": 0},
        {"look_back": 0},
        {"look_back": 10**9},
        {"layers": ()},
        {"layers": (4, -1)},
        {"layers": (10**12,)},
        {"head": "relu"},
        {"parameters": SOUND.parameters[1:]},
        {"parameters": SOUND.parameters[None]},
        {"parameters": SOUND.parameters.astype(float)},
        {"parameters": SOUND.parameters * np.nan},
    ],
)
def test_a_damaged_stack_is_noticed(damage):
    with pytest.raises(ValueError, match="stack"):
        msgspec.structs.replace(SOUND, **damage).check()

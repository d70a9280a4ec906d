"""Compares gradients with finite differences, by each of the two ways of taking them."""

import contextlib
import copy
from unittest import mock

import numpy as np

import cellgraph
from cellgraph.session.gradients.specialised import Versions

STEP = 1e-6


def tape_only():
    return mock.patch.object(Versions, "find", return_value=(None, None))


@contextlib.contextmanager
def graphs_only():
    """Fails, with the reason, where a call is left to the tape."""
    find = Versions.find

    def checked(versions, *details):
        version, inputs = find(versions, *details)
        assert version is not None, versions.versions[0].refusal or versions.versions[0].text
        return version, inputs

    with mock.patch.object(Versions, "find", checked):
        yield


def flat(structure):
    return np.concatenate([np.ravel(value) for _, value in cellgraph.named_parameters(structure)])


def shifted(arguments, direction):
    """A copy, with `direction` added to its parameters."""
    moved, position = copy.deepcopy(list(arguments)), 0

    def add(parameter, _):
        nonlocal position
        position += np.size(parameter)
        step = direction[position - np.size(parameter) : position]
        return parameter + step.reshape(parameter.shape) if np.ndim(parameter) else parameter + float(step[0])

    return cellgraph.update_parameters(moved, moved, add)


def slope(function, arguments, direction):
    ahead, behind = (function(*shifted(arguments, sign * STEP * direction)) for sign in (1, -1))
    return (ahead - behind) / (2 * STEP)


def assert_gradient(function, *arguments, second_order=False, label=None):
    """Along two seeded directions. The value must be the function's own, to the last bit."""
    positions = tuple(range(len(arguments)))
    value, gradient = cellgraph.value_and_grad(function, positions)(*copy.deepcopy(arguments))
    assert value == function(*copy.deepcopy(arguments)), label
    for given, found in zip(*map(cellgraph.named_parameters, (arguments, gradient)), strict=True):
        assert (given[0], type(given[1]), np.shape(given[1])) == (
            found[0],
            type(found[1]),
            np.shape(found[1]),
        )
    directions = np.random.default_rng(1).normal(size=(2, len(flat(gradient))))
    expected = [slope(function, arguments, direction) for direction in directions]
    np.testing.assert_allclose(
        directions @ flat(gradient), expected, rtol=2e-6, atol=2e-7, err_msg=str(label)
    )
    if second_order:
        first = cellgraph.grad(function, positions)
        weights = cellgraph.named_parameters(shifted(gradient, directions[0] - flat(gradient)))
        weights = [weight for _, weight in weights]

        def along(*given):
            return sum(np.sum(part * weight) for part, weight in zip(first(*given), weights, strict=True))

        curvature = flat(cellgraph.grad(along, positions)(*copy.deepcopy(arguments))) @ directions[1]
        expected = slope(along, arguments, directions[1])
        np.testing.assert_allclose(
            curvature, expected, rtol=2e-5, atol=2e-6, err_msg=f"second order: {label}"
        )
    return gradient

"""The judge and its oracle, on outcomes that are written down and not computed by JAX."""

import dataclasses
import math

import numpy as np
import pytest

from differential import judge, oracle, programs
from differential.call import Operand
from differential.oracle import Truth
from differential.source import Source
from differential.staging import Outcome
from differential.subjects import SUBJECTS

inf, nan = math.inf, math.nan
SINGLE = np.dtype(np.float32)
ONE, INFINITE, UNDEFINED = Truth(1., 1., 1.), Truth(inf, inf), Truth(nan, nan)


@pytest.mark.parametrize("stock, noise, fork, truth, fault", [
    (1, 0, 1 + 1e-6, ONE, ""),
    (1, 0, 1.001, ONE, "less accurate"),
    (1.0002, 0, 1.001, ONE, ""),
    (1, 2e-4, 1.001, ONE, ""),
    (1, 0, 1.001, Truth(1., 1., 1., slack=.002), ""),
    (1, 0, 0, Truth(0., 1., 1.), ""),
    (1, 0, nan, ONE, "not finite"),
    (1, 0, inf, ONE, "not finite"),
    (5, 0, nan, ONE, ""),
    (nan, 0, 1.001, ONE, ""),
    (nan, 0, 0, ONE, "finite and wrong"),
    (inf, 0, 0, INFINITE, "finite and wrong"),
    (inf, 0, nan, INFINITE, "not finite"),
    (1e38, 0, inf, Truth(1e50, 1e50, 1e50), ""),
    (inf, 0, nan, Truth(1e50, 1e50, 1e50), ""),
    (2, 0, nan, UNDEFINED, ""),
    (nan, 0, 2, UNDEFINED, "finite and wrong"),
])
def test_fault_of_one_element(stock, noise, fork, truth, fault):
  found = judge.fault(stock, noise, fork, truth, SINGLE, 0)
  assert found.startswith(fault) and bool(found) == bool(fault)


def program(name, *lanes, derivative="value", wrt=None, producer="none", **changes):
  """The subject at the given lanes. A second derivative is in one input."""
  source = Source(np.random.default_rng(0), SINGLE, (len(lanes),), "everyday")
  inputs = [programs.Input(Operand(u), u, programs.PRODUCERS[producer], "argument", False,
                           np.ones_like(u) if i == wrt and " of " in derivative else None)
            for i, u in enumerate(np.array(lanes, float).T)]
  plain = programs.Program(
      name, SUBJECTS[name](source), inputs, SINGLE, False, "everyday", source.batch, "none", None,
      "none" if wrt is None else "sum", np.ones(len(lanes)), "none", "none", True, derivative,
      () if wrt is None else (wrt,))
  return dataclasses.replace(plain, **changes)


@pytest.mark.parametrize("name, lane, options, low, high", [
    ("special.xlogy", (2, 3), {}, 2 * math.log(3), None),
    ("special.xlogy", (1e-30, 1e-25), dict(derivative="jvp of grad", wrt=1), -1e20, None),
    ("special.betainc", (.5, 1, 0), dict(derivative="grad", wrt=2), inf, None),
    ("special.betainc", (1, 2, 0), dict(derivative="grad", wrt=2), 2, None),
    ("special.betainc", (2, 1, 1), dict(derivative="grad", wrt=2), 2, None),
    ("stats.expon.cdf", (0, 0, 2), dict(derivative="grad", wrt=0), 0, .5),
    ("stats.expon.logpdf", (-1, 0, 2), dict(derivative="grad", wrt=2), 0, None),
    ("jnp.hypot", (0, 0), dict(derivative="grad", wrt=0), -1, 1),
    ("nn.sigmoid", (0,), dict(derivative="grad of grad", wrt=0, consumer="log"), -.25, None),
    ("nn.sigmoid", (0,), dict(derivative="grad", wrt=0, producer="matmul"), .703125 / 4, None),
])
def test_oracle_agrees_with_closed_forms(name, lane, options, low, high):
  truth = oracle.truth(program(name, lane, **options), (0,), thorough=True)
  np.testing.assert_allclose([truth.low, truth.high], [low, low if high is None else high], 1e-12)


def test_oracle_allows_for_conditioning():
  """An error of an ulp in -60.3 is one of 60 ulps in its exponential."""
  truth = oracle.truth(program("nn.sigmoid", (-60.3,)), (0,), thorough=True)
  assert truth.slack / truth.low == pytest.approx(60.3 * oracle.ULPS * 2 ** -23, rel=.01)


def outcome(*values):
  return Outcome(np.array(values, float), "float32", np.zeros(len(values)))


def test_verdict_finds_one_bad_element_among_many_improved():
  hypot = program("jnp.hypot", *[(3, 4)] * 100)
  stock = outcome(*[nan] * 99, 5)
  assert not judge.verdict(hypot, stock, outcome(*[5] * 100)).fault
  found = judge.verdict(hypot, stock, outcome(*[5] * 99, 5.01))
  assert found.fault == "less accurate than stock"
  assert "at [99]: stock 5.0, fork 5.01, truth 5.0" in found.details


def test_verdict_on_errors_and_types():
  hypot, right, raised = program("jnp.hypot", (3, 4)), outcome(5), Outcome(error="TypeError")
  assert judge.verdict(hypot, right, raised).fault == "raises where stock does not"
  assert not judge.verdict(hypot, raised, raised).fault
  assert not judge.verdict(hypot, raised, right).fault
  assert judge.verdict(hypot, raised, outcome(6)).fault.startswith("finite and wrong")
  assert "type" in judge.verdict(hypot, right, dataclasses.replace(right, dtype="float64")).fault

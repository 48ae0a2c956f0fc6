"""The four promises, for every row of the table.

`make test-numerics` adds the checks marked `sweep`, which compile for minutes.
"""

import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

from helpers import mesh
from numerics import distributions, special_functions
from numerics.leaks import without_leaks
from numerics.row import on_points, single

ROWS = [*distributions.ROWS, *special_functions.ROWS]
DIFFERENTIABLE = [row for row in ROWS if row.free]
DENSITIES = ("logpdf", "pdf", "logpmf", "pmf")
RTOL = {np.float32: 1e-4, np.float64: 1e-10}


def rows(quick, among=ROWS):
  return pytest.mark.parametrize("row", [
      pytest.param(row, id=row.name, marks=() if quick(row) else pytest.mark.sweep)
      for row in among])


def method(row):
  return row.name.rpartition(".")[2] if row.name.startswith("stats") else None


def scipy_values(row, points):
  with np.errstate(all="ignore"):
    return np.array(row.reference(*points.T), np.float64)


def exact_values(row, points):
  return np.array([float(row.exact(*map(mp.mpf, point))) for point in points])


def assert_matches(got, want, points, rtol, atol=0):
  wrong = ~np.isclose(got, want, rtol, atol, equal_nan=True)
  assert not wrong.any(), [*zip(points[wrong].tolist(), got[wrong].tolist(), want[wrong].tolist())]


def all_points(row):
  return single([*row.ordinary, *row.edges, *row.flat, *row.tails])


def check_values(row, dtype):
  f = jax.jit(row.function)
  points = single([*row.ordinary, *row.edges, *row.flat])
  want = scipy_values(row, points)
  if method(row) in DENSITIES:  # At infinity SciPy is sometimes NaN, and we give the limit.
    want[np.isinf(points[:, 0])] = -np.inf if method(row).startswith("log") else 0
  assert_matches(on_points(f, points, dtype), want, points, RTOL[dtype], RTOL[dtype] / 100)
  if row.undefined:
    assert np.isnan(on_points(f, row.undefined, dtype)).all()
  if row.tails:
    points = single(row.tails)
    with np.errstate(over="ignore"):
      want = exact_values(row, points).astype(dtype)
    assert_matches(on_points(f, points, dtype), want, points, RTOL[dtype], np.finfo(dtype).tiny)

  points = all_points(row)
  clean = ~np.isnan(on_points(f, points, dtype)) & ~np.isnan(points).any(1)
  on_points(functools.partial(without_leaks, row.function), points[clean], dtype)


def of_free_arguments(row, args):
  """The row's function of those of its arguments that are continuous."""
  def f(*free):
    moved = dict(zip(row.free, free))
    return row.function(*(moved.get(i, arg) for i, arg in enumerate(args)))

  return f, tuple(args[i] for i in row.free)


def reverse_slopes(f, *free):
  answer, pull_back = jax.vjp(f, *free)
  return jnp.stack(pull_back(jnp.ones_like(answer)))


def exact_slope(row, point, direction, order):
  along = lambda t: row.exact(*(mp.mpf(x) + t * d for x, d in zip(point, direction)))
  with mp.workdps(20):  # mpmath raises the precision for its differences.
    return float(mp.diff(along, 0, order))


@rows(quick=lambda row: not (row.slow and method(row) in ("pdf", "pmf", "logcdf", "sf", "ppf")))
def test_values(row):
  check_values(row, np.float32)


@rows(quick=lambda row: not row.slow and method(row) is None)
def test_values_in_double_precision(row):
  check_values(row, np.float64)


@rows(quick=lambda row: method(row) in (None, "logpdf", "logpmf")
      and not row.name.startswith(("special.log_", "special.betaincinv")), among=DIFFERENTIABLE)
def test_derivatives(row):
  @jax.jit
  def slopes(*args):
    f, free = of_free_arguments(row, args)
    forward = jax.jvp(f, free, tuple(map(jnp.ones_like, free)))
    return jnp.concatenate([jnp.stack(forward), reverse_slopes(f, *free)])

  points = single(row.ordinary)
  _, forward, *reverse = on_points(slopes, points, np.float64)
  axes = np.eye(points.shape[1])[row.free]
  want = np.array([[exact_slope(row, point, axis, 1) for point in points] for axis in axes])
  for got, expected in zip([forward, *reverse], [want.sum(0), *want]):
    assert_matches(got, expected, points, rtol=1e-9, atol=1e-12)

  if row.flat:
    assert not on_points(slopes, single(row.flat), np.float64)[1:].any()
  points = all_points(row)
  points = points[np.isfinite(points).all(1)]
  answer, _, *reverse = on_points(slopes, points, np.float64)
  assert not points[np.isfinite(answer) & np.isnan(reverse).any(0)].tolist()


@rows(quick=lambda row: not row.slow and method(row) in (None, "logpdf", "logpmf", "ppf")
      and row.name not in ("special.beta", "special.poch"),
      among=DIFFERENTIABLE)
def test_second_derivatives(row):
  direction = np.zeros(len(row.ordinary[0]))
  direction[row.free] = [1, -.5, .75, .25, -1.25][:len(row.free)]

  @jax.jit
  def curvature(*args):
    f, free = of_free_arguments(row, args)
    along = lambda g: lambda *free: direction[row.free] @ reverse_slopes(g, *free)
    return along(along(f))(*free)

  points = single(row.ordinary)
  want = np.array([exact_slope(row, point, direction, 2) for point in points])
  assert_matches(on_points(curvature, points, np.float64), want, points, rtol=1e-7, atol=1e-10)


@rows(quick=lambda row: row.name in ("stats.t.ppf", "stats.poisson.isf", "stats.betabinom.cdf",
                                     "stats.gamma.logsf", "special.hyp1f1"))
def test_under_transformations(row):
  """Strict promotion, with the first argument alone mapped, and sharded."""
  first, *rest = map(np.float32, row.ordinary[0])
  x = np.full((4, 2), first)
  f = lambda x: row.function(x, *rest)
  sharded = jax.shard_map(jax.vmap(jax.vmap(f)), mesh=mesh(i=4), in_specs=jax.P("i"),
                          out_specs=jax.P("i"))
  with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
    got = jax.jit(sharded)(x)
  want = scipy_values(row, single(row.ordinary[:1]))[0]
  np.testing.assert_allclose(got, np.full(x.shape, want), rtol=1e-4, atol=1e-6)

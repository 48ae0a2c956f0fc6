"""The true value of one element of a program's result, from mpmath and SciPy and never from JAX.

Each element is a sum over lanes of a derivative, of order 0 to 2, along given directions.
Derivatives are differences at high precision, taken just beside the point. At an edge or a kink
the two sides differ, and anything between them counts as true.
"""

import dataclasses
import itertools
import math
import types
import warnings

import ml_dtypes
import mpmath as mp
import numpy as np

from differential.programs import PRODUCERS

ULPS = 4  # How far the inputs may be off.
NEAR, NEARER, STEP = 30, 45, 18  # Digits: two distances from the point, and a step within those.

to_mp = lambda x: np.asarray(np.frompyfunc(mp.mpf, 1, 1)(x), object)
MP = types.SimpleNamespace(exp=np.frompyfunc(mp.exp, 1, 1), stack=np.stack, asarray=np.asarray)


class Unknown(Exception):
  """The oracle has no answer: there is none, or it is out of reach."""


@dataclasses.dataclass(frozen=True)
class Truth:
  low: float
  high: float
  size: float = 0.  # The sum of the magnitudes of its terms, to which rounding is relative.
  slack: float = 0.  # What underflow and inexact inputs explain.

  def __add__(self, other):
    return Truth(*(a + b for a, b in zip(dataclasses.astuple(self), dataclasses.astuple(other))))


@dataclasses.dataclass(frozen=True)
class Term:
  """One lane's part of an element."""
  point: list  # The lane of each input.
  rounding: list
  weights: np.ndarray  # Of the lane's results.
  directions: list  # Each is laid out like the point.


def truth(program, index, thorough):
  """Without `thorough`, it looks at only one side and allows nothing for inexact inputs."""
  estimate = _thorough if thorough else _estimate
  with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
    return sum((estimate(program, term) for term in terms(program, index)), Truth(0., 0.))


def terms(program, index):
  shape = (*program.batch, *program.call.result_core)
  weights = program.weights * (1 if program.mask is None else program.mask)
  if program.reduction == "none":
    weights = weights * _one_hot(shape, index)
  weights = np.asarray(weights)

  def in_lane(x, values, lane):
    return np.asarray(values[lane[len(lane) - len(x.operand.batch):]])

  directions = []
  if program.wrt:
    wrt, element = locate(program, index)
    directions.append([_one_hot(x.values.shape, element) if i == wrt else None
                       for i, x in enumerate(program.inputs)])
  if any(x.tangent is not None for x in program.inputs):
    directions.append([x.tangent for x in program.inputs])
  roundings = [x.rounding() for x in program.inputs]
  for lane in np.ndindex(program.batch):
    point = [in_lane(x, x.values, lane) for x in program.inputs]
    moves = [[np.zeros_like(u) if d is None else in_lane(x, d, lane)
              for x, u, d in zip(program.inputs, point, direction)] for direction in directions]
    if weights[lane].any() and all(any(d.any() for d in move) for move in moves):
      yield Term(point, [in_lane(x, r, lane) for x, r in zip(program.inputs, roundings)],
                 np.ravel(weights[lane]), moves)


def locate(program, index):
  """The input, and the element of it, that an index into the joined gradients stands for."""
  position, = index
  for i in program.wrt:
    values = program.inputs[i].values
    if position < values.size:
      return i, np.unravel_index(position, values.shape)
    position -= values.size
  raise IndexError(index)


def _one_hot(shape, index):
  x = np.zeros(shape)
  x[index] = 1
  return x


def _thorough(program, term):
  if program.order:
    values = _evaluate(dataclasses.replace(program, derivative="value"), map(to_mp, term.point))
    if any(map(mp.isnan, values)):
      raise Unknown  # An invalid point has no slope, however near the valid ones are.
  sides = []
  for signs in itertools.product((1, -1), repeat=program.order):
    try:
      sides.append(_limit(program, term, signs))
    except Unknown:
      continue  # This side is outside the domain.
  if not sides:
    raise Unknown
  values = [side.low for side in sides]
  if program.order and program.call.distribution and not np.isfinite(values).all():
    values.append(0.)
  return Truth(np.min(values), np.max(values), max(side.size for side in sides),
               max(side.slack for side in sides) + _sensitivity(program, term))


def _limit(program, term, signs):
  """A derivative as the distance to the point vanishes."""
  near = _estimate(program, term, signs)
  if not program.order:
    return near
  nearer = _estimate(program, term, signs, NEARER)
  if abs(nearer.low) > 1.2 * abs(near.low) + near.slack + 1e-9 * near.size:
    return Truth(*[math.copysign(math.inf, nearer.low)] * 2)
  return dataclasses.replace(nearer, slack=nearer.slack + abs(nearer.low - near.low))


def _sensitivity(program, term):
  """How far the term moves if each input is off by a few ulps."""
  def shifted(shifts):
    try:
      return _estimate(program, term, shifts=shifts).low
    except Unknown:
      return math.nan

  rng, eps = np.random.default_rng(0), float(ml_dtypes.finfo(program.dtype).eps)
  centre, total = shifted(None), 0.
  for i, rounding in enumerate(term.rounding):
    if rounding.any():
      patterns = [1, -1] if rounding.size == 1 else rng.choice([1, -1], (3, *rounding.shape))
      moved = [shifted({i: ULPS * eps * rounding * pattern}) for pattern in patterns]
      total += np.max([0. if y == centre or (math.isnan(y) and math.isnan(centre))
                       else abs(y - centre) for y in moved])
  # Rounding may cross an edge, or a zero whose logarithm is taken. Then anything can come of it.
  crosses_zero = program.consumer == "log" and total > (abs(centre) if program.order else 1) / 2
  return math.inf if math.isnan(total) or crosses_zero else total


def _estimate(program, term, signs=(1, 1), digits=NEAR, shifts=None):
  """The term at a distance from its point, on the side that `signs` gives for each direction."""
  sizes = np.abs(np.concatenate([np.ravel(u) for u in term.point]))
  decades = np.log10(sizes[np.isfinite(sizes) & (sizes > 0)])
  spread = math.ceil(max(0, *decades, 0) - min(0, *decades, 0))
  with mp.workdps(50 + spread + program.order * (digits + STEP + spread)):
    distance = mp.mpf(10) ** -(digits + spread)
    step = distance * mp.mpf(10) ** -STEP
    directions = [[to_mp(d) for d in direction] for direction in term.directions]
    start = [to_mp(u) + to_mp((shifts or {}).get(i, 0.)) for i, u in enumerate(term.point)]

    def at(*steps):
      point = start
      # Unequal distances, so that opposite directions do not lead back to the point.
      for direction, sign, part, n in zip(directions, signs, (1, .0625), steps):
        point = [u + d * (sign * part * distance + n * step) for u, d in zip(point, direction)]
      return _evaluate(program, point)

    values = [at(*steps) for steps in itertools.product((0, 1), repeat=program.order)]
    return _combine(program, term.weights, values, step)


def _evaluate(program, point):
  """The function's results in one lane, as a flat list."""
  call = program.call
  operands = [np.asarray(x.producer.apply(MP, np.asarray(u, object)), object)[()]
              for x, u in zip(program.inputs, point)]
  inside = call.domain(*operands)
  if inside:
    try:
      results = [mp.mpmathify(y) for y in np.ravel(np.asarray(call.exact(*operands), object))]
      if call.reference is None or all(y.imag == 0 and not mp.isnan(y) for y in results):
        return [y.real if y.imag == 0 else mp.nan for y in results]
    except (ArithmeticError, ValueError, TypeError):
      pass  # A pole, or a limit.
    except (mp.libmp.NoConvergence, MemoryError):
      raise Unknown from None
  if call.reference is None or (program.order and not inside):
    raise Unknown
  results = np.ravel(call.reference(*map(float, operands)))
  if np.isnan(results).any() and np.isinf(np.array(operands, float)).any():
    raise Unknown  # SciPy lacks some limits.
  # SciPy cannot resolve a step. Its values have a known slope only where they are constant.
  if program.order and not np.isin(results, (0, 1, math.inf, -math.inf)).all():
    raise Unknown
  return [mp.mpf(float(y)) for y in results]


def _combine(program, weights, values, step):
  """Takes differences of the function's values, and applies the consumer by the chain rule."""
  info = ml_dtypes.finfo(program.dtype)
  tiny, largest = float(info.tiny), float(info.max)
  jets = [_jet(program, ys, step) for ys in zip(*values)]
  norms = [max(map(abs, column)) for column in zip(*jets)]
  total = size = slack = mp.mpf(0)
  for weight, jet in zip(weights, jets):
    if not weight:
      continue
    y = jet[0]
    if program.consumer == "log" and y and not tiny < abs(y) < largest and mp.isfinite(y):
      raise Unknown  # The function's own result does not fit the dtype.
    g, slope, curvature = _consumer(program, y)
    sizes = norms if program.call.normwise else list(map(abs, jet))
    total += weight * [g, slope * jet[1], slope * jet[3] + curvature * jet[1] * jet[2]][
        program.order]
    size += abs(weight) * _size(program, sizes, g, slope, curvature)
    resolution = abs(y) * mp.eps * 1e6 / step ** program.order if mp.isfinite(y) else 0
    slack += abs(weight) * (tiny / float(info.eps) ** .5 + resolution) * (1 + abs(slope))
  if program.order and mp.isnan(total):
    raise Unknown
  finite_part = lambda x: float(x) if mp.isfinite(x) else 0.
  return Truth(float(total), float(total), finite_part(size), finite_part(slack))


def _jet(program, ys, step):
  """A result, its slopes along the two directions, and its mixed second derivative."""
  if program.call.distribution and mp.isinf(ys[0]) and len(set(ys)) == 1:
    return ys[0], 0, 0, 0
  if program.order == 0:
    return ys[0], 0, 0, 0
  if program.order == 1:
    return ys[0], (ys[1] - ys[0]) / step, 0, 0
  y, second, first, both = ys
  return y, (first - y) / step, (second - y) / step, (both - first - second + y) / step ** 2


def _consumer(program, y):
  """The consumer's value, slope and curvature."""
  if program.consumer == "exp":
    return [mp.exp(min(y, 1e6)) if not mp.isnan(y) else y] * 3
  if program.consumer == "log":
    return (mp.log(abs(y)), 1 / y, -1 / y ** 2) if y else (mp.ninf, mp.nan, mp.nan)
  return y, 1, 0


def _size(program, sizes, g, slope, curvature):
  """The magnitudes of the terms that the chain rule adds, and of what an error in y changes."""
  y, first, second, mixed = sizes
  if program.order == 0:
    return max(abs(g), abs(slope) * y)
  if any(x.producer is PRODUCERS["exp"] for x in program.inputs):
    mixed += second
  size = abs(slope) * first if program.order == 1 else (
      abs(slope) * mixed + abs(curvature) * first * second)
  return size * max(1, y) if program.consumer == "exp" else size

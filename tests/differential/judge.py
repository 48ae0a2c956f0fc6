"""Decides whether the fork's outcome of a program is worse than stock's."""

import contextlib
import dataclasses
import itertools
import math
import signal

import ml_dtypes
import numpy as np

from differential import oracle

MARGIN = 8  # The fork may be this many times as far off as stock.
# Relative errors of a value: what is only rounding, and what is wrong whatever stock does.
ROUNDING = dict(float64=1e-12, float32=1e-5, float16=8e-3, bfloat16=6e-2)
WRONG = dict(float64=1e-6, float32=1e-2, float16=.1, bfloat16=.3)
PER_ORDER = dict(float64=10, float32=4, float16=2, bfloat16=2)  # Derivatives round more.
ELEMENTS, SECONDS = 24, 3  # The most that the oracle is asked, and may compute, for one program.


@dataclasses.dataclass(frozen=True)
class Verdict:
  fault: str = ""
  details: str = ""
  judged: int = 0  # Elements on which the two sides differ, and the oracle had an answer,
  unknown: int = 0  # and had none.


def rounding(dtype, order):
  return ROUNDING[dtype.name] * PER_ORDER[dtype.name] ** order


def distance(x, truth, dtype):
  """How far x is from the truth. Infinity is right for whatever overflows."""
  if math.isnan(x) or math.isnan(truth.low):
    return 0. if math.isnan(x) and math.isnan(truth.low) else math.inf
  largest = float(ml_dtypes.finfo(dtype).max)
  x, low, high = np.clip([x, truth.low, truth.high], -largest, largest).tolist()
  return max(low - x, x - high, 0.)


def overflows(truth, dtype):
  """Whether its terms are finite, but too large for the dtype. Then no result is of any use."""
  return truth.size > float(ml_dtypes.finfo(dtype).max)


def fault(stock, noise, fork, truth, dtype, order):
  """What is wrong with one element of the fork's result, or "" if nothing is."""
  ours, theirs = distance(fork, truth, dtype), distance(stock, truth, dtype)
  floor, wrong = rounding(dtype, order) * truth.size, WRONG[dtype.name] * truth.size
  if ours <= floor + truth.slack:
    return ""
  if not math.isfinite(fork):
    if truth.slack > float(ml_dtypes.finfo(dtype).max):  # It is 0 times something that overflows.
      return ""
    if not math.isfinite(stock) and overflows(truth, dtype):
      return ""
    return "not finite where stock is right" if theirs <= wrong else ""
  if not math.isfinite(stock):
    if truth.slack > truth.size > 0:  # The rounding of the inputs leaves not even its magnitude.
      return ""
    return "finite and wrong where stock is not finite" if ours > wrong + truth.slack else ""
  if ours > MARGIN * max(theirs, noise) + floor + truth.slack:
    return "less accurate than stock"
  return ""


@np.errstate(all="ignore")
def suspects(stock, noise, fork, dtype, order):
  """The indices at which the sides differ. They alternate among the ways of differing."""
  gap = abs(fork - stock)
  finite = np.isfinite(stock) & np.isfinite(fork)
  # If both are within this of each other, the fork is within the margin whatever the truth is.
  apart = finite & (gap > rounding(dtype, order) * abs(stock) / 2 + (MARGIN - 1) * noise / 2)
  same = (stock == fork) | (np.isnan(stock) & np.isnan(fork))
  rng = np.random.default_rng(0)
  shuffled = lambda where: rng.permutation(np.flatnonzero(where))
  widest = np.argsort(-np.ravel(np.where(apart, gap / (noise + 1e-300), 0)))[:np.sum(apart)]
  groups = [widest, shuffled(apart), shuffled(~same & ~np.isfinite(fork)),
            shuffled(np.isfinite(fork) & np.isinf(stock)),
            shuffled(np.isfinite(fork) & np.isnan(stock))]
  mixed = [i for turn in itertools.zip_longest(*groups) for i in turn if i is not None]
  return [np.unravel_index(i, np.shape(fork)) for i in dict.fromkeys(mixed)]


def verdict(program, stock, fork):
  if fork.error:
    return Verdict() if stock.error else Verdict("raises where stock does not", fork.error)
  if stock.died:
    return Verdict()  # One lane can hang it, which says nothing of the others.
  if stock.error:  # No answer is judged like a NaN.
    stock = dataclasses.replace(fork, values=np.full_like(fork.values, math.nan),
                                noise=np.zeros_like(fork.values))
  types = [f"{side.dtype}{list(side.values.shape)}" for side in (stock, fork)]
  if types[0] != types[1]:
    return Verdict("has another type than on stock", "stock {}, fork {}".format(*types))

  indices = suspects(stock.values, stock.noise, fork.values, program.dtype, program.order)
  indices = indices[:ELEMENTS]
  judged = 0
  with contextlib.suppress(OutOfTime), _cpu_limit(SECONDS):
    for index in indices:
      with contextlib.suppress(oracle.Unknown):
        numbers = [float(x[index]) for x in (stock.values, stock.noise, fork.values)]
        found, truth = _judge_element(program, index, numbers)
        judged += 1
        if found and not _is_rounding_of_a_zero(program, index, stock.values, numbers[2], truth):
          return Verdict(found, _details(program, index, numbers, truth), judged)
  return Verdict(judged=judged, unknown=len(indices) - judged)


def _judge_element(program, index, numbers):
  """The rough truth acquits most elements. Only the thorough one convicts."""
  with contextlib.suppress(oracle.Unknown):
    truth = oracle.truth(program, index, thorough=False)
    if not fault(*numbers, truth, program.dtype, program.order):
      # Beside an infinite slope the rough truth is finite, and would make stock look wrong.
      if not math.isinf(numbers[0]) or math.isfinite(numbers[2]):
        return "", truth
  truth = oracle.truth(program, index, thorough=True)
  found = fault(*numbers, truth, program.dtype, program.order)
  if found and math.isnan(numbers[2]) and _mask_hides_overflow(program, index):
    return "", truth
  return found, truth


def _is_rounding_of_a_zero(program, index, stock, fork, truth):
  """A 0 in the gradient for a vector has no scale of its own, so it takes the vector's."""
  if not program.wrt or truth.size or truth.low or truth.high:
    return False
  wrt, element = oracle.locate(program, index)
  x = program.inputs[wrt]
  size = math.prod(x.values.shape[len(x.operand.batch):])
  start = index[0] - np.ravel_multi_index(element, x.values.shape) % size if size > 1 else index[0]
  lane = abs(stock[start:start + size])
  scale = np.max(lane, where=np.isfinite(lane), initial=0)
  return abs(fork) <= rounding(program.dtype, program.order) * scale


def _mask_hides_overflow(program, index):
  """A mask multiplies a derivative by 0. If that is out of range, only luck avoids a NaN."""
  if program.mask is None:
    return False
  try:
    truth = oracle.truth(_unmasked(program), index, thorough=True)
    return overflows(truth, program.dtype) or (truth.low == truth.high and math.isinf(truth.low))
  except oracle.Unknown:
    return program.consumer != "none"  # Such as log(0), which is not the function's doing.


def _unmasked(program):
  return dataclasses.replace(program, mask=None)


def _details(program, index, numbers, truth):
  stock, noise, fork = numbers
  span = repr(float(truth.low)) + (f" to {truth.high}" if truth.high > truth.low else "")
  wrt, element = oracle.locate(program, index) if program.wrt else (None, index)
  place = ("" if wrt is None else f"u{wrt}") + str(list(map(int, element)))
  lines = [f"at {place}: stock {stock!r}, fork {fork!r}, truth {span}",
           f"an ulp moves stock by {noise:.2g}; inexact inputs explain {truth.slack:.2g}"]
  terms = list(oracle.terms(program, index))
  if not terms:
    lines.append("the mask drops this element")
    terms = list(oracle.terms(_unmasked(program), index))
  show = lambda x: np.array2string(np.asarray(x), separator=", ", threshold=20, max_line_width=200,
                                   formatter={"float": "{:.9g}".format})
  for term in terms[:3]:
    operands = [x.producer.apply(np, u) for x, u in zip(program.inputs, term.point)]
    lines.append("operands: " + ", ".join(map(show, operands)))
  return "\n".join(lines + [f"and {len(terms) - 3} more lanes"] * (len(terms) > 3))


class OutOfTime(BaseException):
  """Not an Exception, which mpmath or the oracle might catch."""


@contextlib.contextmanager
def _cpu_limit(seconds):
  def stop(*_):
    raise OutOfTime

  previous = signal.signal(signal.SIGVTALRM, stop)
  signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
  try:
    yield
  finally:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)

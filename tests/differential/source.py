"""Draws the numbers that a function is called with."""

import math

import ml_dtypes
import numpy as np

inf, nan = math.inf, math.nan

# "mixed" has a little of everything, and magnitudes up to the limits of the dtype.
REGIMES = {"everyday": 2.5, "wide": 2, "edges": 1.5, "mixed": 4}


def pick(rng, weights):
  """A key of `weights`, with a chance in proportion to its value."""
  chances = np.array(list(weights.values()), float)
  return list(weights)[rng.choice(len(weights), p=chances / chances.sum())]


class Source:
  """The random numbers of one program, as float64 arrays that its dtype holds exactly.

  An operand has batch axes, and then the core axes that the function works on. Each method that
  draws one chooses whether it has all the batch axes, or is shared along the leading ones.
  """

  def __init__(self, rng, dtype, batch, regime):
    self.rng, self.dtype, self.batch, self.regime = rng, dtype, batch, regime
    info = ml_dtypes.finfo(dtype)
    self.eps = float(info.eps)
    # How many powers of ten the magnitudes span, on either side of 1.
    limit = min(.85 * math.log10(float(info.max)), self.choose(30, 30, 200))
    self.decades = {"wide": min(limit, self.choose(2, 4, 7)), "mixed": limit}.get(regime, 1)

  def choose(self, *options):
    return options[self.rng.integers(len(options))]

  def chance(self, p):
    return self.rng.random() < p

  def shape(self):
    return self.choose(*[self.batch] * 5, self.batch[1:], ())

  def rounded(self, x):
    x = np.asarray(x, float).astype(self.dtype).astype(float)
    # XLA flushes subnormal numbers on a CPU and not on a GPU, so they have no one right answer.
    return np.where(abs(x) < float(ml_dtypes.finfo(self.dtype).tiny), 0., x)

  def mix(self, x, other, share=.5):
    """`x`, with about a share of its elements taken from `other`."""
    shape = np.broadcast_shapes(np.shape(x), np.shape(other))
    return self.rounded(np.where(self.rng.random(shape) < share, other, x))

  def with_edges(self, x, *edges):
    share = {"edges": .3, "mixed": .1}.get(self.regime, 0)
    return self.mix(x, self.rng.choice(edges, np.shape(x)), share)

  def sizes(self, shape, decades=inf):
    """Positive numbers. Ordinary ones stay among the others, since faults need both."""
    wide = min(decades, self.decades) * self.rng.uniform(-1, 1, shape)
    return self.mix(10 ** wide, 10 ** self.rng.uniform(-1, 1.3, shape), .3)

  def signs(self, shape):
    return self.rng.choice([-1., 1.], shape)

  def real(self, decades=inf, shape=None, edges=(0, 0, 1, -1, 2, -3, .5, inf, -inf, nan)):
    shape = self.shape() if shape is None else shape
    return self.with_edges(self.signs(shape) * self.sizes(shape, decades), *edges)

  def positive(self, decades=inf, shape=None, edges=(0, 0, 0, 1, 2, .5, inf, -1, nan)):
    return self.with_edges(self.sizes(self.shape() if shape is None else shape, decades), *edges)

  def parameter(self, decades=inf, shape=None):
    """A shape or a scale, which is finite and seldom invalid."""
    return self.positive(decades, shape, edges=(.5, .5, 1, 1, 1, 2, 2, 3, 0, -1))

  def unit(self, shape=None, edges=(0, 0, 0, 1, 1, 1, .5, -.5, 2, nan)):
    odds = self.sizes(self.shape() if shape is None else shape)
    return self.with_edges(odds / (1 + odds), *edges)

  def count(self, decades=7):
    return self.rounded(np.floor(self.positive(decades, edges=(0, 0, 1, 2, -1))))

  def around(self, centre, spread):
    """Points in the bulk of a distribution, and outside the everyday regime in its tails."""
    shape = np.broadcast_shapes(self.shape(), np.shape(centre), np.shape(spread))
    reach = 1 if self.regime == "everyday" else self.rng.choice([1, 1, 4, 20], shape)
    return self.rounded(centre + spread * reach * self.rng.normal(size=shape))

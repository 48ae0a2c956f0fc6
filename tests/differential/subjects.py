"""All the subjects, and how often a sweep draws each."""

import itertools
import re

import numpy as np

from differential import (
    array_subjects,
    distribution_subjects,
    linalg_subjects,
    rule_subjects,
    special_subjects,
    value_subjects,
)

SUBJECTS = (array_subjects.SUBJECTS | special_subjects.SUBJECTS | distribution_subjects.SUBJECTS
            | linalg_subjects.SUBJECTS | value_subjects.SUBJECTS | rule_subjects.SUBJECTS)

# Stock takes up to half a minute to compile a derivative of these, and a fraction of a second for
# most of the others.
SLOW = (r"^(cg|bicgstab|gmres|odeint|minimize)"
        r"|special\.(beta|betaln|betaincinv|gammaincc?inv|hyp2f1|poch)$"
        r"|stats\.(betabinom|nbinom|truncnorm|beta\.(log)?pdf)")


def turns(name):
  """The methods of a distribution share their code. Array functions have the most options."""
  if re.search(SLOW, name):
    return 1
  if name in array_subjects.SUBJECTS:
    return 12 if re.search("det|softmax|logsumexp", name) else 5
  if name in special_subjects.SUBJECTS:
    return 7
  return 3


def keys(count, seed=0, only=""):
  """The keys of `count` programs, as "subject:seed:number". A longer list extends a shorter."""
  deck = [name for name in SUBJECTS if re.search(only, name) for _ in range(turns(name))]
  deck = np.random.default_rng(seed).permutation(deck).tolist()
  numbers = {name: itertools.count() for name in deck}
  return [f"{name}:{seed}:{next(numbers[name])}"
          for name in itertools.islice(itertools.cycle(deck), count)]

"""`sparsify` computes a twin with a sparse operand as the original, so its NaNs stay."""

from jax._src.fork.strong_zeros import rewrite
from jax.experimental.sparse import transform

for _rules in (transform.sparse_rules_bcoo, transform.sparse_rules_bcsr):
  _rules.update({twin: _rules[original] for original, (twin, _) in rewrite.twins.items()
                 if original in _rules})

"""A program that touches no fix lowers to stock's StableHLO, character for character."""

# The functions that a fix reaches, by the name of its edit.
VALUE_DIFFERS = {
    "hypot": ["jax.numpy.hypot", "jax.nn.squareplus"],
    "logaddexp": ["jax.numpy.logaddexp", "jax.nn.log_sigmoid", "jax.nn.mish", "jax.nn.softplus"],
    "logaddexp2": ["jax.numpy.logaddexp2"],
    "lstsq": ["jax.numpy.linalg.lstsq"],  # It gains what its rule needs, which XLA removes.
}
ONLY_GRADIENT_DIFFERS = {
    "det-derivatives": ["jax.numpy.linalg.det"],
    "singular-vectors": ["jax.numpy.linalg.svd"],
    # Only the slope in the exponent.
    "power-slope": ["jax.numpy.float_power", "jax.numpy.geomspace", "jax.numpy.logspace",
                    "jax.numpy.pow", "jax.numpy.power"],
}


def listed(table):
  return {name for names in table.values() for name in names}


def test_programs_lower_as_on_stock(sides):
  stock, fork = sides
  assert stock.programs
  assert [name for name, text in stock.programs.items() if fork.programs[name] != text] == []


def test_only_the_listed_functions_lower_differently(sides):
  stock, fork = sides
  assert fork.functions.keys() == stock.functions.keys()
  differing = {name for name, texts in stock.functions.items() if fork.functions[name] != texts}
  in_value = {name for name in differing if fork.functions[name][0] != stock.functions[name][0]}
  assert in_value == listed(VALUE_DIFFERS)
  assert differing - in_value == listed(ONLY_GRADIENT_DIFFERS)

"""Every primitive that holds a jaxpr, under shard_map, checkify, strong_zeros and explain_nan.

A feature sees inside, unless a table here says that it cannot. Then it must say so, or refuse.
"""

import ast
import functools
import pathlib
import re

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import checkify
from jax.experimental.compute_on import compute_on

from base import features
from base.holders import COMBINERS, HOLDERS
from helpers import assert_close, mesh, report

FOREIGN = {"cudnn_fusion", "custom_fusion", "fused_call", "pallas_call"}
# What runs on a mesh is the partitioned function, which checkify is not shown.
CLOSED_TO_CHECKS = FOREIGN | {"custom_partitioning"}
CLOSED_TO_STRONG_ZEROS = FOREIGN | {"custom_jvp3", "custom_vjp3"}
# Stock refuses these too.
REFUSE_A_CHECK = {"custom_fusion": "effects", "custom_vjp3": "effects",
                  "fused_call": "not functionalized"}
REFUSE_VARYING_TYPES = {"custom_partitioning": "custom_partitioner",
                        "pallas_call": "varying manual axes", "scan3": "varying manual axes"}
# The others get their new types without the Python being run again.
TRACED_TWICE = FOREIGN | {"custom_jvp3", "custom_linear_solve", "custom_vjp", "custom_vjp3",
                          "custom_vmap", "linear_call", "remat3", "remat_opt", "run_state",
                          "shard_map"}

# By the file that binds them, those that need an accelerator or live inside a kernel.
NOT_RUN = re.compile(r"_src/(pallas/(mosaic|mosaic_gpu|primitives|mpmd|hlo_interpreter|"
                     r"fuser/fusible_dtype)|thunky|executor|cudnn/fused_attention)")

stages = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])


@functools.cache
def primitives_that_hold_jaxprs():
  """By name, from JAX's source: whatever is bound with a jaxpr, and the files that do so."""
  root, names, binds = pathlib.Path(jax.__file__).parent, {}, []
  for path in root.rglob("*.py"):
    text, file = path.read_text(encoding="utf-8"), path.relative_to(root).as_posix()
    if file.startswith("_src/fork/") or not re.search(r"_p\b.* = |\.bind\(", text):
      continue
    for node in ast.walk(ast.parse(text)):
      match node:
        case ast.Assign([ast.Name(variable)], ast.Call(args=args)) if variable.endswith("_p"):
          texts = [x.value for x in args if isinstance(getattr(x, "value", None), str)]
          names.setdefault(variable, {})[file] = next(iter(texts), variable)
        case ast.Call(ast.Attribute(ast.Name(variable) | ast.Attribute(attr=variable), "bind")):
          if variable.endswith("_p") and any(map(_is_jaxpr, node.keywords)):
            binds.append((variable, file))
  found = {}
  for variable, file in binds:
    homes = names.get(variable, {file: variable})
    for home in [file] if file in homes else homes:
      found[homes[home]] = home
  return found


def _is_jaxpr(keyword):
  return re.search(r"jaxpr|^(subfuns|branches|call|callee)$", keyword.arg or "") or (
      isinstance(keyword.value, ast.Name) and "jaxpr" in keyword.value.id)


def test_every_primitive_that_holds_a_jaxpr_is_crossed():
  found = primitives_that_hold_jaxprs()
  crossed = {holder.primitive for holder in HOLDERS.values()} | set(COMBINERS)
  assert {name for name, file in found.items() if not NOT_RUN.match(file)} - crossed == set()
  # The search is sound: of those that are known, it lacks only what has no keyword to show.
  assert crossed - set(found) == {"call_hi_primitive", "created"}


def test_those_that_are_not_run_are_opaque():
  from jax._src.fork.base import structure

  body = jax.make_jaxpr(jnp.sin)(1.)
  for name, file in primitives_that_hold_jaxprs().items():
    if NOT_RUN.match(file):
      shape = structure.of(jax.extend.core.Primitive(name), dict(anywhere=(1, (body,))))
      assert isinstance(shape, structure.Opaque) and list(shape.jaxprs) == [body], name


@pytest.fixture(params=HOLDERS)
def name(request):
  with HOLDERS[request.param].configured():
    yield request.param


def test_holder_binds_its_primitive(name):
  from jax._src.fork.base import jaxprs, structure

  holder = HOLDERS[name]
  jaxpr = jax.jit(holder.around(features.scaled_by_slope)).trace(features.X, features.X).jaxpr
  eqn = next(eqn for eqn in jaxprs.equations(jaxpr) if eqn.primitive.name == holder.primitive)
  inside = [e.primitive for body in structure.of(eqn.primitive, eqn.params).jaxprs
            for e in jaxprs.equations(body)]
  assert lax.rsqrt_p in inside


def test_shard_map(name):
  if name in REFUSE_VARYING_TYPES:
    with pytest.raises(Exception, match=REFUSE_VARYING_TYPES[name]):
      features.traces_in_shard_map(HOLDERS[name].around)
  else:
    assert features.traces_in_shard_map(HOLDERS[name].around) == 1 + (name in TRACED_TWICE)


def test_checkify(name):
  holder = HOLDERS[name]
  if name in CLOSED_TO_CHECKS:
    assert features.nan_report(holder.around) == f"nan generated by primitive: {holder.primitive}."
    with pytest.warns(UserWarning, match=f"cannot check the indices inside {holder.primitive}"):
      assert features.index_report(holder.around) is None
  else:
    assert features.nan_report(holder.around).endswith("nan generated by primitive: rsqrt.")
    assert "index 4 is out of bounds" in features.index_report(holder.around)


def test_check(name):
  if name in REFUSE_A_CHECK:
    with pytest.raises((NotImplementedError, ValueError), match=REFUSE_A_CHECK[name]):
      features.check_report(HOLDERS[name].around)
  else:
    assert "negative" in features.check_report(HOLDERS[name].around)


@stages
def test_strong_zeros(name, stage):
  holder = HOLDERS[name]
  if name in CLOSED_TO_STRONG_ZEROS:
    with pytest.warns(UserWarning, match=f"cannot change the products inside {holder.primitive}"):
      assert_close(features.masked_slope(holder.around, stage), np.float32([.25, np.nan]))
  else:
    assert_close(features.masked_slope(holder.around, stage), np.float32([.25, 0]))


@stages
def test_explain_nan(name, stage):
  holder = HOLDERS[name]
  cause, operation, index = features.origin(holder.around, stage)
  assert (cause, operation) == (("opaque", holder.primitive) if name in FOREIGN
                                else ("domain", "rsqrt"))
  assert index[-1] == 1


@pytest.mark.parametrize("primitive", COMBINERS)
def test_combiner_is_one_operation(primitive):
  combine, infinities = COMBINERS[primitive], np.float32([np.inf, -np.inf])
  assert f" {primitive}[" in str(jax.make_jaxpr(combine)(infinities)).replace("_m", "-m")

  def total(rows):
    return lax.scan(lambda carry, row: (combine(carry) + row, None), jnp.ones(2), rows)[0]

  rows = np.arange(8, dtype=np.float32).reshape(2, 4)
  sharded = jax.shard_map(total, mesh=mesh(i=2), in_specs=P(None, "i"), out_specs=P("i"))
  assert_close(jax.jit(sharded)(rows), np.concatenate([total(rows[:, :2]), total(rows[:, 2:])]))

  if primitive in ("scatter-min", "scatter-max"):  # They make no NaN, and only hand one on.
    rooted, maker, args = (lambda x: combine(jnp.sqrt(x))), "sqrt", (features.X,)
  else:
    rooted, maker, args = combine, primitive, (infinities,)
  assert report(rooted, *args, errors=checkify.nan_checks).endswith(f"primitive: {maker}.")
  assert jax.debug.explain_nan(jax.jit(rooted), *args).origin.operation == maker


@pytest.mark.parametrize("primitive", sorted(set(COMBINERS) - {"select_and_scatter", "scatter"}))
def test_strong_zeros_through_a_combiner(primitive):
  """Stock cannot differentiate the other two."""
  f = lambda x: COMBINERS[primitive](jnp.sqrt(x))
  slope = lambda: jax.jvp(f, (np.float32([0, 0]),), (np.float32([0, 0]),))[1]
  assert np.isnan(slope())
  with jax.strong_zeros(True):
    assert slope() == 0


@pytest.mark.parametrize("space", [jax.memory.Space.Device, jax.memory.Space.Host])
def test_checked_work_stays_on_the_host(space):
  f = compute_on(jnp.log, compute_type="device_host", out_memory_spaces=space)
  checked = jax.jit(checkify.checkify(f, checkify.nan_checks))
  assert jax.typeof(checked.trace(features.X).out_info[1]) == jax.typeof(
      jax.jit(f).trace(features.X).out_info)
  assert checked(features.X)[0].get() == "nan generated by primitive: log."


def test_checked_scan3_keeps_its_carry():
  f = lambda xs: lax.scan(lambda total, x: (total + jnp.log(x), None), 0., xs)[0]
  with HOLDERS["scan3"].configured():
    error, total = jax.jit(checkify.checkify(f, checkify.nan_checks))(jnp.full(3, 2.))
    assert "log" in report(f, features.X)
  assert error.get() is None
  assert_close(total, 3 * np.log(2))

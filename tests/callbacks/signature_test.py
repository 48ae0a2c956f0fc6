"""signature=. NumPy's generalised ufuncs are the oracle."""

import jax
import numpy as np
import pytest
from jax import vmap

from callbacks.host import floats, matvec, recording
from helpers import assert_close, data


def test_matrix_times_vector():
  f, calls = recording(matvec, floats(3), signature="(n,k),(k)->(n)")
  a, x = data(3, 3), data(3, 4)
  assert_close(vmap(f, (None, 1), 1)(a, x), a @ x)
  assert calls == [[(1, 3, 3), (4, 3)]]


def test_nested_vmaps_of_a_solve():
  solve, calls = recording(np.linalg.solve, floats(3, 2), signature="(n,n),(n,m)->(n,m)")
  a, b = data(4, 3, 3) + 4 * np.eye(3, dtype="f4"), data(5, 3, 2)
  assert_close(vmap(vmap(solve, (None, 0)), (0, None))(a, b), np.linalg.solve(a[:, None], b))
  assert calls == [[(4, 1, 3, 3), (1, 5, 3, 2)]]


def test_loop_dimensions_of_different_rank():
  f, calls = recording(np.matmul, floats(6, 4, 2, 3), signature="(n,k),(k,m)->(n,m)")
  a, b = data(7, 6, 1, 2, 5), data(7, 4, 5, 3)
  assert_close(vmap(f)(a, b), a @ b[:, None])
  assert calls == [[(7, 6, 1, 2, 5), (7, 1, 4, 5, 3)]]


def test_keyword_operands_are_passed_whole_and_cannot_be_mapped():
  host = lambda x, *, nodes: x.sum(-1, keepdims=True) * nodes
  f, calls = recording(host, floats(2), signature=" (3) -> (m) ")
  x, nodes = data(5, 3), data(2)
  assert_close(vmap(lambda x: f(x, nodes=nodes))(x), host(x, nodes=nodes))
  assert calls == [[(5, 3), (2,)]]
  with pytest.raises(ValueError, match="maps a keyword operand"):
    vmap(f)(x, nodes=data(5, 2))


@pytest.mark.parametrize("left", [(3,), (3, 3), (2, 3, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 3), (2, 3, 3)])
def test_optional_dimensions_of_matmul(left, right):
  # With equal sizes, a batch axis that is taken for a core axis raises no error.
  a, b = data(3, *left), data(3, *right, seed=1)
  f, _ = recording(np.matmul, floats(*(a[0] @ b[0]).shape), signature=np.matmul.signature)
  table = np.array([[x @ y for y in b] for x in a])
  assert_close(f(a[0], b[0]), table[0, 0])
  assert_close(vmap(f)(a, b), table[range(3), range(3)])
  assert_close(vmap(f, (None, -1))(a[0], np.moveaxis(b, 0, -1)), table[0])
  assert_close(vmap(vmap(f, (None, 0)), (0, None))(a, b), table)


def test_absent_dimension_has_size_one_under_vmap_only():
  f, calls = recording(np.matmul, floats(2), signature=" ( n? , 3 ),\t(3, m?) -> (n?, m?) ")
  f(data(2, 3), data(3))
  vmap(f, (None, 0))(data(2, 3), data(5, 3))
  assert calls == [[(2, 3), (3,)], [(1, 2, 3), (5, 3, 1)]]


def test_signature_without_positional_operands():
  f, _ = recording(lambda: np.ones(2, "f4"), floats(2), signature="->(2)")
  assert_close(f(), np.ones(2))


@pytest.mark.parametrize("signature, result, message", [
    ("(n,k),(k)", (2,), "not a valid signature"),
    ("(n??,k),(k)->(n)", (2,), "not a valid signature"),
    ("(n k),(k)->(n)", (2,), "not a valid signature"),
    ("(n?,k),(k)->(n)", (2,), "'n' is optional in one place"),
    ("(n?,k),(k)->(n?)", (), "too few axes"),
    ("(4?,k),(k)->(4?)", (2,), "has size 4, but 2"),
    ("(n,k)->(n)", (2,), "describes 1, but the call has 2 operands"),
    ("(n,k),(k)->(n),()", (2,), "describes 2, but the call has 1 result"),
    ("(n,k),(k,m)->(n)", (2,), r"shape \(3,\) has too few axes"),
    ("(n,k),(n)->(n)", (2,), "'n' has size 2, but 3"),
    ("(n,k),(4)->(n)", (2,), "'4' has size 4, but 3"),
    ("(n,k),(k)->(n)", (3,), "'n' has size 2, but 3 in the result"),
    ("(k),()->()", (2,), "do not broadcast"),
    ("(n,k),(k)->(n)", (4, 2), r"loop dimensions \(4,\)"),
])
def test_signature_is_checked_even_without_vmap(signature, result, message):
  f, _ = recording(matvec, floats(*result), signature=signature)
  with pytest.raises(ValueError, match=message):
    jax.eval_shape(f, data(2, 3), data(3))

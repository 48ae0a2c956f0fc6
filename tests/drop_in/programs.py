"""Ordinary programs, none of which touches a fix. Each is a function and its arguments."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import P, lax
from jax.experimental import io_callback

from helpers import data, mesh

PROGRAMS = {}

X, V, W, CUBE = data(4, 4), data(4), data(4, 4, seed=1), data(2, 4, 4)
ROWS, KEY = np.array([2, 0, 3, 1], np.int32), jax.random.key(0)
LAYERS = [(W, V), (X, V)]


def program(*args, under=()):
  """Registers a function, and each of the transformations `under` of it."""
  def register(f):
    PROGRAMS[f.__name__] = f, args
    for transform in under:
      # A new function each time, so that no trace is found in a cache.
      PROGRAMS[f"{transform.__name__} of {f.__name__}"] = transform(lambda *xs: f(*xs)), args
    return f
  return register


def grad(f):
  return jax.grad(lambda *xs: sum(y.sum() for y in jax.tree.leaves(f(*xs))))


def jvp(f):
  return lambda x, *xs: jax.jvp(lambda x: f(x, *xs), (x,), (x,))


def vmap(f):
  return lambda *xs: jax.vmap(f)(*jax.tree.map(lambda x: jnp.stack([x, x]), xs))


def per_example_grad(f):
  return vmap(grad(f))


def hessian(f):
  return jax.jacfwd(grad(f))


@program(LAYERS, X, under=[grad, jvp, vmap, per_example_grad, hessian])
def mlp(layers, x):
  for w, b in layers:
    x = jax.nn.relu(x @ w + b)
  return jnp.mean((x - 1) ** 2)


@program(W, CUBE, under=[grad, vmap])
def attention(w, x):
  x = jax.nn.standardize(x)
  scores = jnp.einsum("bqd,bkd->bqk", x @ w, x) / jnp.sqrt(4.)
  weights = jax.nn.softmax(jnp.where(jnp.tri(4, dtype=bool), scores, -1e9))
  return jax.nn.gelu(weights @ x)


@program(data(1, 4, 2, 4), under=[grad])
def fused_attention(x):
  return jax.nn.dot_product_attention(x, x, x, is_causal=True)


@program(data(2, 1, 3, 3), data(1, 1, 8, 8), under=[grad])
def convolution(kernel, image):
  features = jnp.tanh(lax.conv(image, kernel, (1, 1), "SAME"))
  return lax.reduce_window(features, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


@program(W, X, under=[grad, jvp, vmap])
def scan(w, xs):
  return lax.scan(lambda h, x: (jnp.tanh(w @ h + x), h.max()), jnp.zeros(4), xs)


@program(V, under=[grad, vmap])
def cond(x):
  return lax.cond(x[0] > 0, jnp.sin, lambda x: x * 2, x)


@program(V, 1, under=[grad, vmap])
def switch(x, i):
  return lax.switch(i, [jnp.sin, jnp.exp, jnp.sqrt], x)


@program(V, under=[jvp, vmap])
def while_loop(x):
  return lax.while_loop(lambda y: jnp.abs(y * y - x).max() > 1e-6, lambda y: (y + x / y) / 2, x)


@program(V, under=[grad])
def fori_loop(x):
  return lax.fori_loop(0, 3, lambda i, x: x.at[i].set(jnp.cos(x[i + 1])), x)


@program(W, X, under=[grad])
def remat(w, xs):
  return lax.scan(jax.checkpoint(lambda h, x: (jnp.sin(w @ h) * x, None)), xs[0], xs)[0]


@program(V, under=[grad, jvp, vmap])
def custom_jvp(x):
  f = jax.custom_jvp(lambda x: jnp.log1p(jnp.exp(x)))
  f.defjvp(lambda xs, ts: (f(*xs), ts[0] / (1 + jnp.exp(-xs[0]))))
  return f(x)


@program(V, under=[grad, per_example_grad])
def custom_vjp(x):
  f = jax.custom_vjp(lambda x: x * x)
  f.defvjp(lambda x: (f(x), x), lambda x, g: (jnp.clip(2 * x * g, -1, 1),))
  return f(x)


@program(V)
def linearize_and_transpose(x):
  return jax.linear_transpose(jax.linearize(jnp.sin, x)[1], x)(x)


@program(X, ROWS, under=[grad, vmap])
def indexing(x, rows):
  return (x[rows, 1:], x[::2, None], jnp.take(x, rows, 0, mode="clip"),
          jnp.take_along_axis(x, rows[:, None], 1), lax.dynamic_slice(x, rows[:2], (2, 2)))


@program(X, ROWS, under=[grad, vmap])
def scatter(x, rows):
  return x.at[rows].add(x, mode="drop"), x.at[0].set(1), jax.ops.segment_sum(x, rows, 3)


@program(V, ROWS)
def counting(x, n):
  return (jnp.histogram(x, 3), jnp.argsort(x), lax.top_k(x, 2), jnp.cumsum(n % 3), n ** n,
          jnp.bincount(n, length=4), x.at[n].max(x))


@program(X, V, under=[grad])
def linalg(a, b):
  a = a @ a.T
  return (jnp.linalg.solve(a, b), jnp.linalg.cholesky(a), jnp.linalg.eigh(a)[0],
          jnp.linalg.slogdet(a)[1], jnp.linalg.norm(b), jnp.linalg.qr(a)[1])


@program(X)
def determinant(a):
  return jnp.linalg.det(a)


@program(V, under=[grad])
def constant_powers(x):
  return x ** 2, x ** 2.5, jax.nn.softmax(x) * lax.rsqrt(x)


@program(V, under=[grad])
def fft(x):
  return jnp.fft.irfft(jnp.fft.rfft(x) ** 2)


@program(X, V, under=[grad])
def conjugate_gradients(a, b):
  return jax.scipy.sparse.linalg.cg(a, b)[0]


@program(2., under=[grad])
def custom_root(c):
  return lax.custom_root(lambda x: x * x - c, 1., lambda f, x: x - f(x) / 2, lambda g, y: y / g(1.))


@program(KEY, V)
def sampling(key, p):
  a, b = jax.random.split(key)
  return (jax.random.normal(a, (4,)), jax.random.bernoulli(b, .5, (4,)),
          jax.random.categorical(a, p), jax.random.choice(b, 4, p=p))


@program(V, under=[vmap])
def callbacks(x):
  jax.debug.print("{}", x)
  y = jax.pure_callback(np.sin, jax.typeof(x), x, vmap_method="sequential")
  return io_callback(np.cos, jax.typeof(y), y)


@program(V, under=[grad])
def refs(x):
  ref = jax.new_ref(x)
  ref[0] += ref[1] * 2
  return ref[...]


@program(W, X, under=[grad])
def sharded_jit(w, x):
  rows = jax.NamedSharding(mesh(i=2), P("i"))
  return lax.with_sharding_constraint(jnp.tanh(lax.with_sharding_constraint(x, rows) @ w), rows)


def on_devices(f):
  return functools.wraps(f)(
      lambda w, x: jax.shard_map(f, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P())(w, x))


@program(LAYERS, X, under=[grad])
@on_devices
def shard_map(layers, x):
  return lax.pmean(mlp(layers, x), "i")


@program(W, X, under=[grad])
@on_devices
def shard_map_with_control_flow(w, xs):
  start = lax.pcast(jnp.zeros(4), "i", to="varying")
  h, _ = lax.scan(lambda h, x: (jnp.tanh(w @ h + x), None), start, xs)
  return lax.psum(lax.cond(w[0, 0] > 0, jnp.sin, jnp.cos, h), "i")


@program(W, X)
@on_devices
def shard_map_with_while_loop(w, x):
  going = lambda x: lax.pmax(jnp.abs(x).max(), "i") > 1e-3
  return lax.psum(lax.while_loop(going, lambda x: jnp.tanh(x @ w) / 2, x), "i")


@program(V, X, under=[grad])
@on_devices
def shard_map_with_custom_rules(w, x):
  return lax.psum(custom_vjp(custom_jvp(w * x)), "i")


class Network(nn.Module):
  @nn.compact
  def __call__(self, tokens):
    x = nn.Embed(4, 4)(tokens)
    return nn.Dense(1)(nn.gelu(nn.LayerNorm()(x + nn.SelfAttention(2)(x))))


OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.), optax.adamw(1e-3))
PARAMS = jax.eval_shape(Network().init, KEY, ROWS)


@program(PARAMS, jax.eval_shape(OPTIMIZER.init, PARAMS), ROWS)
def flax_and_optax_step(params, state, tokens):
  slopes = jax.grad(lambda params: optax.l2_loss(Network().apply(params, tokens)).mean())(params)
  updates, state = OPTIMIZER.update(slopes, state, params)
  return optax.apply_updates(params, updates), state


# Those that are also run without jit.
EAGER = ["mlp", "grad of mlp", "jvp of mlp", "vmap of mlp", "grad of custom_vjp", "indexing"]

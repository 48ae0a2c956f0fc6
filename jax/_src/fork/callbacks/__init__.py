"""`vectorized=` and `signature=` for `jax.pure_callback`.

Under vmap the host is called once, with operands that NumPy can broadcast:

  add = partial(jax.pure_callback, np.add, ShapeDtypeStruct((2, 3), "f4"),
                vectorized=True)
  jax.vmap(add)(ones((5, 2, 3)), ones((5, 3)))  # np.add sees (5, 2, 3), (5, 1, 3)

`options` reads the keywords, `signatures` parses one of them, `layout` works out which
axes broadcast, and `rules` carries that through `pure_callback_p`.
"""

load("//:build/rules.bzl", "python_environment", "stock_jax")

stock_jax(name = "stock_jax")

python_environment(name = "test_environment")

"""Bazel rules for the wheel and its tests. They fetch with pip, as the Makefile does."""

def _run(ctx, arguments):
    done = ctx.execute(arguments, timeout = 1800)
    if done.return_code:
        fail("{} failed:\n{}{}".format(arguments, done.stdout, done.stderr))

def _make_venv(ctx):
    """Returns the command that runs pip in a new virtual environment."""
    recent = "import sys; sys.exit(sys.version_info < (3, 12))"
    for name in [ctx.os.environ.get("PYTHON", "python3.12"), "python3"]:
        python = name if "/" in name else ctx.which(name)

        # From the workspace, where pyenv finds .python-version.
        if python and ctx.execute([python, "-c", recent], working_directory = str(ctx.workspace_root)).return_code == 0:
            done = ctx.execute([python, "-m", "venv", ctx.path("venv")], working_directory = str(ctx.workspace_root))
            if done.return_code:
                fail(done.stderr)
            ctx.file("python.bzl", "PYTHON = {}\n".format(repr(str(ctx.path("venv/bin/python")))))
            return ["venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    fail("found no Python 3.12 or newer. Install one, or pass --repo_env=PYTHON=/path/to/python3.12")

def _stock_jax_impl(ctx):
    version = ctx.read(Label("//:pyproject.toml")).split('"jax===')[1].split(" ")[0]
    _run(ctx, _make_venv(ctx) + ["download", "--no-deps", "jax===" + version])
    ctx.file("BUILD.bazel", 'filegroup(name = "wheel", srcs = glob(["*.whl"]), visibility = ["//visibility:public"])')

stock_jax = repository_rule(_stock_jax_impl, environ = ["PYTHON"])

def _python_environment_impl(ctx):
    pins, requirements = [ctx.path(Label(f)) for f in ("//:jaxlib_build/cpu.txt", "//:requirements-dev.txt")]
    install = _make_venv(ctx) + ["install", "--no-compile"]
    _run(ctx, install + ["--no-deps", "--require-hashes", "-r", pins])
    _run(ctx, install + ["-r", requirements, "jax==" + ctx.read(pins).split("jaxlib==")[1].split(" ")[0]])
    ctx.file("python", '#!/bin/sh\nexec "{}" "$@"\n'.format(ctx.path("venv/bin/python")))
    ctx.file("BUILD.bazel", 'exports_files(["python"])')

python_environment = repository_rule(_python_environment_impl, environ = ["PYTHON"])

def _wheel_impl(ctx):
    # A folder, because the wheel's file name holds the version.
    folder = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run(
        executable = ctx.attr.python,
        arguments = ["-B", "build/assemble.py", ctx.file._stock.path, folder.path],
        inputs = ctx.files.srcs + [ctx.file._stock],
        outputs = [folder],
        mnemonic = "AssembleWheel",
    )
    return DefaultInfo(files = depset([folder]))

fork_wheel = rule(_wheel_impl, attrs = {
    "python": attr.string(),
    "srcs": attr.label_list(allow_files = True),
    "_stock": attr.label(default = "@stock_jax//:wheel", allow_single_file = True),
})

# The unpacked wheel comes first on the path, ahead of the environment's stock JAX.
_TEST_SCRIPT = """#!/bin/sh
set -e
export PYTHONPATH="$TEST_TMPDIR/fork" STOCK_JAX="$TEST_TMPDIR/stock"
{python} -m zipfile -e {wheel}/*.whl "$PYTHONPATH"
{python} -m zipfile -e {stock} "$STOCK_JAX"
exec {python} -m pytest -q -o cache_dir="$TEST_TMPDIR/cache" --basetemp="$TEST_TMPDIR/tmp" {path} "$@"
"""

def _wheel_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    tools = {"python": ctx.file._python, "wheel": ctx.file._wheel, "stock": ctx.file._stock}
    paths = {name: file.short_path for name, file in tools.items()}
    ctx.actions.write(script, _TEST_SCRIPT.format(path = ctx.attr.path, **paths), is_executable = True)
    return DefaultInfo(executable = script, runfiles = ctx.runfiles(ctx.files.data + tools.values()))

wheel_test = rule(_wheel_test_impl, test = True, attrs = {
    "path": attr.string(),
    "data": attr.label_list(allow_files = True),
    "_python": attr.label(default = "@test_environment//:python", allow_single_file = True),
    "_stock": attr.label(default = "@stock_jax//:wheel", allow_single_file = True),
    "_wheel": attr.label(default = "//:wheel", allow_single_file = True),
})

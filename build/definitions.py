"""Finds the lines of Python source that define a name."""

import ast
import functools
import io


def lines(source: bytes) -> list[str]:
  # str.splitlines also splits at form feeds, which ast does not count.
  return io.StringIO(source.decode()).readlines()


@functools.cache
def spans(source: bytes, name: str) -> tuple[slice, ...]:
  """The statements that make up `name` or `Class.method`, as slices of `lines`.

  These are all that bind it, such as overloads, and those that configure it
  afterwards, such as `name.defjvp(rule)`, which would otherwise undo an edit.
  """
  body, last = scope(source, name)
  if not any(_binds(node, last) for node in body):
    return ()
  return tuple(_span(node) for node in body if _binds(node, last) or _configures(node, last))


def docstring(source: bytes, name: str) -> ast.stmt | None:
  """The statement that is the docstring of a function or class, past its overloads."""
  body, last = scope(source, name)
  return next((node.body[0] for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)
               and node.name == last and ast.get_docstring(node)), None)


def functions(source: bytes) -> dict[str, ast.FunctionDef]:
  return {node.name: node for node in parse(source) if isinstance(node, ast.FunctionDef)}


def imports(source: bytes, name: str) -> bool:
  return any((alias.asname or alias.name) == name for node in parse(source)
             if isinstance(node, ast.ImportFrom) for alias in node.names)


def scope(source: bytes, name: str) -> tuple[list[ast.stmt], str]:
  """The statements among which `name` or `Class.method` is defined, and its last part."""
  *owners, last = name.split(".")
  body = parse(source)
  for owner in owners:
    body = [statement for node in body
            if isinstance(node, ast.ClassDef) and node.name == owner
            for statement in node.body]
  return body, last


@functools.cache
def parse(source: bytes) -> list[ast.stmt]:
  try:
    return ast.parse(source).body
  except SyntaxError:  # Damaged text defines nothing. The lock says that it is damaged.
    return []


def _binds(node: ast.stmt, name: str) -> bool:
  match node:
    case ast.FunctionDef(name=bound) | ast.ClassDef(name=bound):
      return bound == name
    case ast.Assign(targets=[ast.Name(id=bound)]) | ast.AnnAssign(target=ast.Name(id=bound)):
      return bound == name
    case ast.If(body=one, orelse=other):
      return all(any(_binds(inner, name) for inner in side) for side in (one, other))
  return False


def _configures(node: ast.stmt, name: str) -> bool:
  match node:
    case (ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=owner))))
          | ast.Assign(targets=[ast.Attribute(value=ast.Name(id=owner))])
          | ast.FunctionDef(decorator_list=[ast.Attribute(value=ast.Name(id=owner)), *_])):
      return owner == name
  return False


def _span(node: ast.stmt) -> slice:
  first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
  return slice(first - 1, node.end_lineno)

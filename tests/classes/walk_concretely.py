"""Runs functions through the bytecode machine on real values, and compares it with Python.

A script that needs only the standard library, so that any version of Python can run it.
Its argument is the folder of the `bytecode` package.
"""

import importlib.util
import operator
import os.path
import sys
from types import FunctionType, MethodType

spec = importlib.util.spec_from_file_location("bytecode", os.path.join(sys.argv[1], "__init__.py"))
bytecode = sys.modules["bytecode"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(bytecode)


class Concrete:
    attribute, set_attribute, truth = getattr, setattr, bool
    item, set_item = operator.getitem, operator.setitem

    def __init__(self):
        self.machine = bytecode.Machine(self)

    def read_global(self, function, name):
        return (function.builtins | function.globals)[name]

    def read_cell(self, cell):
        return cell.cell_contents

    def iterate(self, value):
        return value.items if isinstance(value, bytecode.Stream) else iter(value)

    def operate(self, symbol, a, b):
        in_place = symbol in ("+=", "-=", "*=")
        return eval(f"a {symbol[:-1] if in_place else symbol} b")

    def call(self, function, args, keywords):
        if isinstance(function, MethodType):
            return self.call(function.__func__, [function.__self__, *args], keywords)
        if isinstance(function, FunctionType):
            function = bytecode.Closure(
                function.__code__,
                function.__globals__,
                function.__builtins__,
                function.__closure__ or (),
                function.__defaults__ or (),
                function.__kwdefaults__ or {},
            )
        if isinstance(function, bytecode.Closure):
            return self.machine.run(function, args, keywords)
        args = [self.iterate(a) if isinstance(a, bytecode.Stream) else a for a in args]
        return function(*args, **keywords)


class Base:
    def __init__(self):
        self.x, self.n, self.table = list(range(50)), 4, {"a": [5, 6, 7], "b": [8, 9, 0]}

    def get(self, i, /, scale=2, *, shift=1):
        return self.x[i] * scale - shift

    def __enter__(self):
        self.n += 1
        return self.n

    def __exit__(self, kind, error, traceback):
        self.n *= 10


BODIES = [
    "return self.x[i], self.x[i : i + self.n], self.x[i : i + 6 : 2], self.x[:2], self.x[-i]",
    "a, b = i, i + 1\nc, d = b, a\nc += d\nreturn [a, b, c, d], (a, *self.x[:2]), [1, 2, 3]",
    "item = {k: v[i] for k, v in self.table.items()}\nitem['c'] = k = 3\nreturn item, k",
    "k = 9\nfound = [k + j for k in range(3) for j in range(k) if j != i]\nreturn found, k",
    "return [lambda: k for k in range(3)][0](), tuple(v[i] for v in self.table.values())",
    "return {'a': i, 'b': {**self.table, 'a': 1}}, dict(a=i, b=2), {i: 1}",
    "return i or 7, i and 7, not i, 1 if i is None else 2, 0 < i <= 1, i not in (1, 2)",
    "x = None if i else 1\nif x is not None:\n  return 1\nelif x is None and i > 1:\n  return 2",
    "total = 0\nfor k in range(9):\n  if k == i:\n    continue\n  if k > 4:\n    break\n"
    "  total += k\nelse:\n  total = -1\nreturn total",
    "for a in range(3):\n  for b in range(3):\n    if a + b > i:\n      return a, b",
    "a, b, c, d, e = '', True, False, -1, None\nreturn [i, a, b, c, d, e]",
    "return any(k > i for k in range(3)), all(k >= i for k in range(3)), list(k for k in (i, 1))",
    "while i < 5:\n  i += 2\nreturn i",
    "return super().get(i), super(Data, self).get(i, shift=5, scale=3), self.get(i, 4)",
    "method = super().get\nreturn [method(k) + self.n for k in range(i)]",
    "def inner(a: int, b=i, *, c=2):\n  nonlocal i\n  i = a + b + c\ninner(1)\nreturn i",
    "def pairs():\n  yield i\n  yield -i\na, b = pairs()\nreturn a, b",
    "try:\n  x = self.x[i]\nexcept IndexError:\n  x = 0\nfinally:\n  y = 1\nreturn x, y",
    "assert i < 9, 'no'\nif (x := self.x[i]) > 0:\n  y = x\nreturn y if x else 0",
    "return f'{i}', f'a/{i:03d}.{self.table[\"a\"]!r:>{i + 12}}', f'{i!s}{chr(233)!a}', f''",
    "return '%s-%5r' % (i, i), '%03d' % i",
    "with self as a, self:\n  b = self.n\nreturn a, b, self.n",
    "for k in range(2):\n  with self as a:\n    if k == i:\n      return a, self.n",
    "import os.path\nimport os.path as p\nfrom os import sep, name as n\nreturn os, p, sep, n",
    "\n".join(f"v{k} = i + {k}.5" for k in range(300)) + "\nreturn v299, v17, v0",
]
REFUSED = ["global z\nz = i", "raise KeyError", "import this", "from . import x", "self.get(*[i])"]


def method(body):
    scope = {"Base": Base}
    exec("class Data(Base):\n def f(self, i):\n  " + body.replace("\n", "\n  "), scope)
    return scope["Data"]().f


for body in BODIES:
    for i in range(3):
        walked, real = Concrete().call(method(body), [i], {}), method(body)(i)
        assert repr(walked) == repr(real), (body, i, walked, real)
for body in REFUSED:
    try:
        Concrete().call(method(body), [1], {})
    except bytecode.RefusalError as refusal:
        assert refusal.trail[0].number >= 3 and "operation" not in str(refusal), (body, refusal)
    else:
        raise AssertionError(body)
print(len(BODIES), "walked,", len(REFUSED), "refused")

"""The arithmetic of `${eval:'...'}`. The text is parsed but never run as Python, and no step can take long."""

import ast
import math
import operator
from collections.abc import Callable

from layers.errors import InputError, listing

MAX_CHARACTERS = 500
LARGEST = 1e30


def _raise_to_power(base: float, exponent: float) -> float:
    """Compute a power, checking its size in floating point first, since a power of whole numbers can take hours."""
    estimate = _require_bounded(math.pow(base, exponent))
    return base**exponent if isinstance(exponent, int) and exponent >= 0 else estimate


OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _raise_to_power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
FUNCTIONS: dict[str, Callable[..., float]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "int": math.trunc,
    "round": lambda value, digits=None: round(float(value), digits),
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "log2": math.log2,
}
ALLOWED = f"use numbers, references to numbers, `+ - * / // % **`, brackets and {listing(FUNCTIONS)}"


def calculate(text: str) -> float:
    """Evaluate an arithmetic expression. A whole result is an `int`, so that it can size a layer.

    >>> calculate("64 / 2"), calculate("max(8, 0.1 * 2 ** 8)")
    (32, 25.6)
    """
    try:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"the expression has over {MAX_CHARACTERS} characters", fix="name its parts under `vars`"
            )
        result = _evaluate(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, TypeError, RecursionError):
        raise InputError(f"{text!r:.60} is not arithmetic", fix=ALLOWED) from None
    except OverflowError:
        raise InputError(f"{text!r:.60} goes beyond {LARGEST:g}", fix="use smaller numbers") from None
    except (ZeroDivisionError, ValueError):
        fix = "avoid dividing by zero, and roots or logarithms of negative numbers"
        raise InputError(f"{text!r:.60} has no value", fix=fix) from None
    return int(result) if result == int(result) else result


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            result = number
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
            result = OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in OPERATORS:
            result = OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            result = FUNCTIONS[name](*map(_evaluate, arguments))
        case _:
            raise SyntaxError
    return _require_bounded(result)


def _require_bounded(value: float) -> float:
    if abs(value) > LARGEST:
        raise OverflowError
    return value

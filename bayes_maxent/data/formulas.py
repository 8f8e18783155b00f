"""Formulas as data: parsed, and allowed to call only the functions listed here."""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Token
from formulaic.transforms import TRANSFORMS, stateful_transform
from scipy import special

from bayes_maxent.data.columns import label
from bayes_maxent.errors import InputError


@stateful_transform
def _spline(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
    options.setdefault("extrapolation", "extend")  # new rows may lie beyond the data
    return TRANSFORMS["bs"](x, *args, _state=_state, **options)


def _treatment(base: object = None, reference: object = None) -> Any:
    """Labels are text, also where they were numbers."""
    named = [label(level) for level in (base, reference) if level is not None]
    return TRANSFORMS["contr"].treatment(*named)


_NUMPY = [
    "log",
    "log2",
    "log10",
    "log1p",
    "exp",
    "sqrt",
    "abs",
    "sin",
    "cos",
    "tan",
    "tanh",
    "minimum",
    "maximum",
]
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _NUMPY},
    "factorial": special.factorial,
    "comb": special.comb,
    "hinge": lambda x, knot: np.maximum(x - knot, 0),
    "bs": _spline,
}
_CONTRASTS = {
    "Treatment": _treatment,
    "contr": SimpleNamespace(treatment=_treatment, sum=TRANSFORMS["Sum"]),
}
CONTEXT = FUNCTIONS | _CONTRASTS
LEARNING = {"poly", "bs", "cr", "cc", "scale", "center"}
_CALLABLE = {*FUNCTIONS, *LEARNING, "I", "C", "contr.treatment", "contr.sum", "Treatment", "Sum"}
_CALLABLE |= {f"np.{name}" for name in _NUMPY}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.FloorDiv, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr)
_RESERVED = re.compile(rf"\b({'|'.join(keyword.kwlist)})\b")
_PARSER = DefaultFormulaParser(feature_flags=set())
_PARSING_ERRORS = (FormulaicError, SyntaxError, ValueError, RecursionError)
_DOTTED = re.compile(
    r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])(?!np\.)([^\W\d]\w*(?:\.[^\W_]\w*)+)(?![\w.]|\s*\()"""
)


@dataclass(frozen=True)
class Usage:
    """What an expression reads and calls."""

    columns: tuple[str, ...] = ()
    as_labels: tuple[str, ...] = ()
    as_numbers: tuple[str, ...] = ()
    constants: tuple[float, ...] = ()
    learns: bool = False
    steps: tuple[str, ...] = ()  # columns along which the expression jumps
    labels: tuple[tuple[str, str], ...] = ()  # columns, and the text that they are compared with
    calls: tuple[str, ...] = ()

    def __add__(self, other: "Usage") -> "Usage":
        joined = {name: value + getattr(other, name) for name, value in vars(self).items()}
        joined |= {
            "columns": tuple(dict.fromkeys(joined["columns"])),
            "learns": bool(joined["learns"]),
        }
        return Usage(**joined)


def quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def split_outcome(text: str) -> tuple[str | None, str]:
    """The outcome's column, if there is one, and the features."""
    match = re.fullmatch(r"\s*(`[^`]*`|[^~`]*?)\s*~(.*)", text, re.DOTALL)
    return (match[1].strip("`") or None, match[2].strip()) if match else (None, text.strip())


def has_dot(features: str) -> bool:
    return "." in map(str, _tokens(features))


def expand_dot(features: str, names: Sequence[str]) -> str:
    """Write out `.`, which stands for all the other columns."""
    for token in reversed(_tokens(features)):
        if str(token) == ".":
            everything = f"({' + '.join(map(quoted, names))})"
            features = (
                features[: token.source_start] + everything + features[token.source_end + 1 :]
            )
    return features


def parse(features: str) -> Any:
    """A formulaic formula that is safe to evaluate."""
    # R's names, such as Sepal.Length, would otherwise be read as attributes.
    text = _DOTTED.sub(lambda match: f"`{match[1]}`" if match[1] else match[0], features)
    _check_operators(_tokens(text), features)
    if reserved := re.search(r"`(0|1|Intercept)`|(?<![\w`.])(Intercept)(?![\w`.])", text):
        raise InputError(
            f"A formula cannot use a column named {reserved[1] or reserved[2]!r}. Rename it."
        )
    try:
        formula = Formula(text, _parser=_PARSER)
    except _PARSING_ERRORS as error:
        _refuse_reserved(text)
        raise _unreadable(features, error) from None
    usage(formula)
    return formula


def usage(terms: Any) -> Usage:
    """What some terms read and call. Refuses anything that is not on the list."""
    return sum((_factor_usage(factor) for term in terms for factor in term.factors), Usage())


def _refuse_reserved(text: str) -> None:
    """Name a Python keyword, if the formula could be read without it."""
    for word in _RESERVED.findall(text):
        try:
            Formula(re.sub(rf"\b{word}\b", f"{word}_", text), _parser=_PARSER)
        except _PARSING_ERRORS:
            continue
        raise InputError(
            f"Inside a function, a formula cannot use {word!r}, a word that Python reserves. "
            "Rename the column."
        )


def _unreadable(features: str, error: Exception) -> InputError:
    return InputError(
        f"The formula {features[:200]!r} cannot be read: {str(error).splitlines()[0]} "
        "(A column name with spaces goes in backticks.)"
    )


def _tokens(text: str) -> list[Token]:
    try:
        return list(tokenize(text))
    except FormulaicError as error:
        raise _unreadable(text, error) from None


def _check_operators(tokens: list[Token], features: str) -> None:
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if str(token) in ("**", "^") and str(before) != ")":
            raise InputError(
                f"In a formula, {before}{token}{after} means just {before}. "
                f"For a power, write I({before}**{after})."
            )
        if str(token) in ("**", "^") and str(after) not in ("1", "2", "3"):
            raise InputError("A formula may cross a sum of terms up to the power 3.")
    run = 0
    for token in tokens:
        run = 0 if str(token) == "+" else run + (str(token) == "*")
        if run > 11:
            raise InputError(f"The formula {features[:80]!r} crosses more than 12 terms with *.")


def _factor_usage(factor: Factor) -> Usage:
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return Usage((factor.expr,))
    if factor.eval_method is Factor.EvalMethod.LITERAL:
        if factor.expr != "1":
            raise InputError(f"In a formula, multiply by {factor.expr} inside I( ).")
        return Usage()
    tree, names = syntax_tree(factor.expr)
    found = _node_usage(tree.body, names)
    if not found.columns:
        raise InputError(f"The formula's term {factor.expr} uses no column.")
    return found


def syntax_tree(code: str) -> tuple[ast.Expression, dict[str, str]]:
    """A factor as Python, and the columns behind the stand-ins for its backticked names."""
    names: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if "`" in match[0][1:-1] or "\\" in match[0]:  # formulaic might see other code than we do
            raise _forbidden(code)
        if match[0][0] != "`":
            return match[0]
        names[alias := f"_column_{len(names)}"] = match[0][1:-1]
        return alias

    try:
        tree = ast.parse(re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", stand_in, code), mode="eval")
    except (SyntaxError, RecursionError) as error:
        raise _unreadable(code, error) from None
    return tree, names


def _forbidden(code: str) -> InputError:
    allowed = ", ".join(sorted(name for name in _CALLABLE if not name.startswith("np.")))
    return InputError(
        f"A formula may not use {code[:80]}. It may use arithmetic, comparisons and: {allowed}."
    )


def _node_usage(node: ast.expr, names: dict[str, str]) -> Usage:
    def of(*nodes: ast.expr) -> Usage:
        return sum((_node_usage(child, names) for child in nodes), Usage())

    def of_options(*nodes: ast.expr) -> Usage:
        """As `of`, where text and lists are harmless."""
        flat = [item for n in nodes for item in (n.elts if isinstance(n, ast.List) else [n])]
        return of(*(n for n in flat if not isinstance(getattr(n, "value", 0), str)))

    match node:
        case ast.Name(id=name):
            name = names.get(name, name)
            return Usage((name,), as_numbers=(name,))
        case ast.Attribute() if ast.unparse(node) == "np.pi":
            return Usage()
        case ast.Constant(value=int() | float() as number):
            return Usage(constants=(float(number),))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return Usage(constants=(-float(number),))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert()):
            return of(node.operand)
        case ast.BinOp() if isinstance(node.op, _ARITHMETIC + _LOGIC):
            found = of(node.left, node.right)
            if isinstance(node.op, ast.Mod | ast.FloorDiv):
                found += Usage(steps=found.columns)
            is_power = isinstance(node.op, ast.Pow) and not found.columns
            if not is_power or (len(found.constants) < 3 and abs(found.constants[-1]) < 100):
                return found
        case ast.Compare(
            left=ast.Name() as column, comparators=[ast.Constant(value=str() as text)]
        ):
            if isinstance(node.ops[0], ast.Eq | ast.NotEq):
                (name,) = of(column).columns
                return Usage((name,), labels=((name, text),))
        case ast.Compare(comparators=[other]):
            found = of(node.left, other)
            return found + Usage(steps=found.columns)
        case ast.Call() if (function := ast.unparse(node.func)) in _CALLABLE:
            keywords = [option.value for option in node.keywords]
            if any(k.arg in (None, "out", "levels") or str(k.arg)[0] == "_" for k in node.keywords):
                raise _forbidden(ast.unparse(node))
            called = Usage(calls=(function.split(".")[0],))
            if function == "C":
                if not (node.args and isinstance(node.args[0], ast.Name)):
                    raise InputError("In a formula, C() takes a column. Write I(x > 0) instead.")
                columns = of(node.args[0]).columns
                return Usage(columns, columns) + of_options(*node.args[1:], *keywords) + called
            _check_sizes(node, function)
            is_raw = any(k.arg == "raw" and getattr(k.value, "value", 0) for k in node.keywords)
            learns = function in LEARNING and not is_raw
            return of_options(*node.args, *keywords) + called + Usage(learns=learns)
    raise _forbidden(ast.unparse(node))


def _check_sizes(call: ast.Call, function: str) -> None:
    """A degree or a number of columns must be a small, plain number."""
    if function in LEARNING - {"scale", "center"}:
        sizes = call.args[1:2] + [k.value for k in call.keywords if k.arg in ("df", "degree")]
        values = [getattr(size, "value", None) for size in sizes]
        if not all(isinstance(value, int) and 0 < value <= 100 for value in values):
            raise InputError(f"In the formula, {ast.unparse(call)} needs a size from 1 to 100.")
    arity = getattr(FUNCTIONS.get(function.removeprefix("np.")), "nin", len(call.args))
    if len(call.args) != arity:  # NumPy would write its result into a further argument
        raise InputError(f"In the formula, {function} takes {arity} argument(s).")


def squeezed(name: str) -> str:
    """A feature's name without the blanks and backticks that people type as they like."""
    return re.sub(r"[\s`]", "", name)

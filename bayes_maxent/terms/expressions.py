"""Arithmetic on columns, in R's or Python's spelling. It is data: parsed, checked, never run."""

import ast
import itertools
import keyword
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.spec import Question
from bayes_maxent.terms.functions import KINKED, LABELLING, LEARNING, ROWWISE, SPELLINGS

NAME = r"(?:[^\W\d]|\.[^\W\d])[\w.\u0300-\u036f]*"
QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"

_TOKEN = re.compile(
    rf"(?P<quoted>{QUOTED})|{NUMBER}|(?P<callee>{NAME}(?:::{NAME})?(?=\s*(?:\(|=(?!=))))"
    rf"|(?P<name>{NAME})|%in%|%%|%/%|!(?!=)|&&?|\|\|?|[\^#]"
)
# With `and` and `or`, comparisons bind first, as they do in R.
_TRANSLATIONS = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"}
_TRANSLATIONS |= {"^": "**", "#": "?", "TRUE": "True", "FALSE": "False"}
# Python has no place in its precedence for R's %op%, so `_Restore` binds those.
_PERCENT = {"%in%": ast.In(), "%%": ast.Mod(), "%/%": ast.FloorDiv()}
_TRANSLATIONS |= {operator: f"@ {operator!r} @" for operator in _PERCENT}
_TRANSLATIONS |= {word: word for word in ("and", "or", "not", "in", "True", "False", "None")}
_CONSTANTS = ("np.pi", "contr.sum", "contr.treatment")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.FloorDiv, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.Invert)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Usage:
    """What an expression reads."""

    columns: tuple[str, ...] = ()
    as_labels: tuple[str, ...] = ()  # inside C()
    as_numbers: tuple[str, ...] = ()
    as_ordered: tuple[str, ...] = ()  # labels that are compared by their order
    bare: tuple[str, ...] = ()  # whole factors, which may be numbers or labels
    constants: tuple[float, ...] = ()
    learning: tuple[str, ...] = ()  # the functions that learn from data
    steps: tuple[str, ...] = ()  # columns along which the expression jumps
    kinks: tuple[str, ...] = ()  # columns along which only its slope does
    labels: tuple[tuple[str, str], ...] = ()  # columns, and the text that they are compared with

    @classmethod
    def of(cls, parts: Iterable[Usage]) -> Usage:
        parts = list(parts)
        joined: dict[str, Any] = {
            own.name: tuple(dict.fromkeys(item for p in parts for item in getattr(p, own.name)))
            for own in fields(cls)
        }
        return cls(**joined)

    @property
    def only_labels(self) -> list[str]:
        """The columns to read as labels, whatever they hold."""
        return [name for name in self.as_labels if name not in self.as_numbers + self.bare]


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    if "`" in name:
        raise InputError(f"A formula cannot use {name!r}, which has a backtick. Rename it.")
    is_special = keyword.iskeyword(name) or name in _TRANSLATIONS
    return name if name.isidentifier() and not is_special else f"`{name}`"


def column_of(node: ast.Name) -> str:
    return node.id.strip("`")


def function_of(node: ast.expr) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def parse(code: str) -> ast.expr:
    """A tree that `ast.unparse` spells in one way. Its names are as `quoted` gives them."""
    names: list[str] = []

    def translate(match: re.Match[str]) -> str:
        text = match[0]
        if text in _TRANSLATIONS:
            return f" {_TRANSLATIONS[text]} "
        if match["callee"] or text in _CONSTANTS:
            names.append(text)
        elif match["name"] or text[0] == "`":
            names.append(quoted(text.strip("`")))
        else:
            return repr(text[1:-1]) if match["quoted"] else text
        return f" _{len(names) - 1} "

    try:
        tree = ast.parse(" ".join(_TOKEN.sub(translate, code).splitlines()).strip(), mode="eval")
        return _Restore(names).visit(tree.body)
    except SyntaxError, RecursionError, MemoryError, ValueError:
        raise InputError(
            f"The formula cannot be read at {code[:80]!r}. (A column name with spaces or "
            "punctuation goes in backticks.)"
        ) from None


class _Restore(ast.NodeTransformer):
    """Puts the names back, and writes logic with &, | and ~."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self.names[int(node.id[1:])])

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        return ast.keyword(node.arg and self.names[int(node.arg[1:])], self.visit(node.value))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return ast.List(node.args) if function_of(node) == "c" and not node.keywords else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        match node.left:
            case ast.BinOp(left, ast.MatMult(), ast.Constant(str(text))) if text in _PERCENT:
                is_product = isinstance(getattr(left, "op", None), (ast.Mult, ast.Div))
                is_bare = getattr(left, "col_offset", None) == node.col_offset
                if isinstance(left, ast.BinOp) and is_product and is_bare:
                    left.right = _percent(left.right, text, node.right)
                    return left
                return _percent(left, text, node.right)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        joined, *others = map(self.visit, node.values)
        for other in others:
            is_and = isinstance(node.op, ast.And)
            joined = ast.BinOp(joined, ast.BitAnd() if is_and else ast.BitOr(), other)
        return joined

    def visit_Not(self, node: ast.Not) -> ast.unaryop:
        return ast.Invert()


def _percent(left: ast.expr, text: str, right: ast.expr) -> ast.expr:
    operator = _PERCENT[text]
    if isinstance(operator, ast.operator):
        return ast.BinOp(left, operator, right)
    return ast.Compare(left, [ast.In()], [right])


def setting(node: ast.expr) -> Any:
    """The value of an argument that must be written out: a number, text, or a list of them."""
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        raise InputError(
            f"In the formula, {ast.unparse(node)} must be a plain number or text."
        ) from None


def compared_labels(node: ast.Compare) -> list[str] | None:
    """The labels that a column is compared with, as in `g == 'a'`; None for other comparisons."""
    other = node.comparators[0]
    items = other.elts if isinstance(other, ast.List) else [other]
    texts = [getattr(item, "value", None) for item in items]
    is_text = isinstance(node.left, ast.Name) and all(isinstance(text, str) for text in texts)
    return list(map(str, texts)) if is_text else None


def usage(node: ast.expr) -> Usage:
    """What an expression reads. Refuses anything that a formula may not do."""
    match node:
        case ast.Name(id="np.pi"):
            return Usage()
        case ast.Name():
            return Usage((column_of(node),), as_numbers=(column_of(node),))
        case ast.Constant(value=int() | float() as number) if number < 1e308:
            return Usage(constants=(float(number),))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
            return Usage(constants=(-usage(node.operand).constants[0],))
        case ast.UnaryOp():
            return usage(node.operand)
        case ast.BinOp() if isinstance(node.op, (*_ARITHMETIC, ast.BitAnd, ast.BitOr)):
            found = Usage.of(map(usage, (node.left, node.right)))
            is_smooth = isinstance(node.op, (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow))
            return found if is_smooth else _stepping(found)
        case ast.Compare(ops=[ast.In()], comparators=[ast.List()]):
            return _comparison_usage(node)
        case ast.Compare(ops=[op]) if isinstance(op, (ast.Eq, ast.NotEq, *_ORDERINGS)):
            if not isinstance(node.comparators[0], ast.List):
                return _comparison_usage(node)
        case ast.Compare(ops=[_, _, *_]):
            raise InputError(
                f"In the formula, join the comparisons of {ast.unparse(node)} with &, as in "
                "I(x > 1 & x < 3)."
            )
        case ast.Call():
            return _call_usage(node)
    raise InputError(
        f"A formula may not use {ast.unparse(node)[:80]}. It may use arithmetic, comparisons, and "
        "functions such as log(x)."
    )


def is_condition(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), _LOGIC)


def columns_of(question: Question) -> list[str]:
    """What a question may read from rows. A scenario's value may be a label instead."""
    values = [
        *itertools.chain(*(question.contrast or {}).values()),
        *(question.average or {}).values(),
    ]
    found = list(question.by)
    for text in filter(None, [*values, question.where, question.expect, question.of]):
        with suppress(InputError):
            found += usage(parse(text)).columns
    return list(dict.fromkeys(found))


def in_words(code: str, call: Callable[[str], str]) -> str:
    """An expression for people, with each column as `call` names it."""
    node = parse(code)
    node = node.args[0] if isinstance(node, ast.Call) and function_of(node) == "I" else node
    text = ast.unparse(node)
    for power, raised in (("2", "²"), ("3", "³"), ("4", "⁴")):
        text = re.sub(rf" \*\* {power}(?![\d.])", raised, text)
    columns = set(map(quoted, usage(node).columns))
    return re.sub(
        rf"{QUOTED}|[^\W\d²³⁴][^\W²³⁴]*",
        lambda m: call(m[0].strip("`")) if m[0] in columns else m[0],
        text,
    )


def _stepping(found: Usage) -> Usage:
    return Usage.of([found, Usage(steps=found.columns)])


def _comparison_usage(node: ast.Compare) -> Usage:
    if (texts := compared_labels(node)) is not None:
        names = usage(node.left).columns
        ordered = names if isinstance(node.ops[0], _ORDERINGS) else ()
        return Usage(names, as_ordered=ordered, labels=tuple((names[0], text) for text in texts))
    others = getattr(node.comparators[0], "elts", node.comparators)
    return _stepping(Usage.of(map(usage, [node.left, *others])))


def _call_usage(node: ast.Call) -> Usage:
    function, code = function_of(node) or "", ast.unparse(node)
    if function in ROWWISE:
        if len(node.args) != ROWWISE[function][0] or node.keywords:
            hint = " For another base, write log2 or log10." * (function == "log")
            raise InputError(
                f"In the formula, {function} takes {ROWWISE[function][0]} argument(s).{hint}"
            )
        found = Usage.of(map(usage, node.args))
        return Usage.of([found, Usage(kinks=found.columns * (function in KINKED))])
    if function in LEARNING and node.args:
        options = {str(option.arg): setting(option.value) for option in node.keywords}
        sizes = [*map(setting, node.args[1:])][: function not in ("scale", "center")]
        sizes += [options[name] for name in ("df", "degree") if name in options]
        if not all(isinstance(size, int) and 0 < size <= 100 for size in sizes):
            raise InputError(f"In the formula, {code} needs a size from 1 to 100.")
        if any(name.startswith("_") for name in options):
            raise InputError(f"A formula may not use {code}.")
        learning = () if options.get("raw") else (function,)
        return Usage.of([usage(node.args[0]), Usage(learning=learning)])
    if function in LABELLING:
        raise InputError(f"In the formula, {code} must stand alone or in an interaction.")
    if function in ("s", "offset"):
        raise InputError(f"In the formula, {code} must stand alone.")
    known = [name for name in (*ROWWISE, *LEARNING, *LABELLING) if name[0] != "_"]
    hint = f"Write {SPELLINGS[function]}." if function in SPELLINGS else suggestion(function, known)
    raise InputError(f"A formula may not use the function {function[:80]}. {hint}")

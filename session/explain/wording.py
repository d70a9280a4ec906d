"""Why a node is on the host, why native code was left, and why it was made again, in the user's terms."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from ...compiler.frontend.scope import Scope
from ...compiler.ir import types
from ...compiler.ir.context import Body, Context, Pinned, Place
from ...compiler.ir.graph import VARIES, Node, Origin, Value
from ...compiler.ir.op import NARROW
from ...compiler.ops import frame, generic, iteration, library, signatures
from ...compiler.passes.inline import MAX_NODES
from ...compiler.passes.link import OPTIONS, UNKNOWN
from ...compiler.reasons import Reason
from ..plans import LinkedBody
from .passages import Passage, Passages, origin_of, quote

if TYPE_CHECKING:
    from ...compiler.native.emit import Exit
    from ...compiler.passes.pipeline import Program
    from ..journal import Attempt
    from ..module import SessionModule


class Cause(NamedTuple):
    text: str
    advice: str = ""
    #: It only follows from another cause.
    is_secondary: bool = False


_BIG_INTEGERS = (
    "Only integers within 64 bits are native. If the extra digits are not needed, keep every "
    "intermediate result in range, or use floats."
)
_WARNINGS = "NumPy redoes such an operation in order to warn. It need not under `np.errstate(all='ignore')`."
NO_SOURCE = "If its cell ran before `%load_ext`, run it again."
NO_FORM = "If it can be done once, before or after the loop, move it there."
_DIVISIONS = (generic.TRUEDIV, generic.FLOORDIV, generic.MOD)
_SYNTAX = {
    "ListComp": "comprehension",
    "SetComp": "comprehension",
    "DictComp": "comprehension",
    "GeneratorExp": "generator expression",
    "FunctionDef": "definition",
    "ClassDef": "definition",
    "Call": "way of passing arguments",
}
_EXIT_ADVICE = {
    Reason.OVERFLOW: _BIG_INTEGERS,
    Reason.TYPE: "Give it one type throughout, as by starting a sum at `0.0`.",
    Reason.NOT_FINITE: _WARNINGS,
    Reason.WARNING: _WARNINGS,
    Reason.UPDATED: _WARNINGS,
    Reason.CHANGED: "Pass the value as an argument, or keep it in a local variable.",
}


def with_callers(context: Context) -> list[Context]:
    return [context, *(call.context for call in context.callers())]


def _result(origin: Origin, passage: Passage) -> str:
    """The variable that gets the node's result, or else its source."""
    name = origin.node.outputs[0].name if origin.node.outputs else ""
    return f"`{name}`" if name else passage.quote(origin.node.range)


def host_cause(node: Node, passages: Passages) -> Cause:
    origin = origin_of(node)
    passage, lowered = passages.of_origin(origin), origin.node
    tree = passage.at(lowered.range)
    if node.op is frame.OPAQUE:
        return _opaque_cause(node)
    if node.host == Reason.OVERFLOW.value:
        return Cause(f"{_result(origin, passage)} outgrew 64 bits", _BIG_INTEGERS)
    if node.op is generic.CALL and isinstance(tree, ast.Call):
        return _call_cause(node, tree, passage)
    if not node.host.startswith("no native form"):
        return Cause(f"{quote(tree)} is left to Python: {node.host}")
    from_host = [value for value in node.inputs if _comes_from_host(value, node)]
    if any(types.BIGINT in value.type for value in node.inputs):
        return Cause(
            f"{quote(tree)} works on an integer of more than 64 bits", _BIG_INTEGERS, bool(from_host)
        )
    names = signatures.parameter_names(node.op) if node.op.parameters else []
    for name, value in zip(names, node.inputs, strict=False):
        if name in OPTIONS and value.constant is VARIES:
            return Cause(f"`{name}` is not a constant in {quote(tree)}", "Write its value in the call.")
    operands = ", ".join(_type_name(value, passage) for value in node.inputs if value.constant is not None)
    follows = any(value.type == (types.ANY,) for value in from_host)
    if node.op in (iteration.ITER, iteration.STEP):
        return Cause(f"stepping through {quote(tree)} has no native form", is_secondary=follows)
    is_minor = follows or node.op is generic.GETATTR
    return Cause(f"{quote(tree)} has no native form" + f" for ({operands})" * bool(operands), "", is_minor)


def _opaque_cause(node: Node) -> Cause:
    (context, lowered), tree = origin_of(node), node.attrs["_tree"]
    text = f"{quote(tree)} runs in Python as a whole"
    if isinstance(tree, ast.Try) and any(at == lowered.range for at, _ in context.body.graph.scope.whole):
        advice = "Test for the usual failure first, as with `in` or `dict.get`."
        return Cause(f"{text}, since exceptions in it are common", advice)
    return Cause(f"{text}: such a {_SYNTAX.get(type(tree).__name__, 'statement')} is not compiled")


def _comes_from_host(value: Value, user: Node) -> bool:
    maker = value.node
    maker = maker.inputs[0].node if maker is not None and maker.op is NARROW else maker
    return maker is not None and bool(maker.host) and maker.range.line == user.range.line


def _type_name(value: Value, passage: Passage) -> str:
    if value.type != (types.ANY,):
        return types.show(value.type)
    thing = passage.value_of(ast.Name(value.name)) if value.name else UNKNOWN
    return type(thing).__name__ if thing is not UNKNOWN and types.atom_of(thing) is types.ANY else "object"


def _call_cause(node: Node, tree: ast.Call, passage: Passage) -> Cause:
    (context, lowered), name, callee = origin_of(node), quote(tree.func), passage.value_of(tree.func)
    assert passage.definition is not None
    module = passage.definition.session.module
    if node.inputs[0].made_by(frame.LOAD_GLOBAL):
        return Cause(f"{name} is not inlined: the name kept being rebound")
    if (definition := module.definition_of(callee)) is None:
        if type(callee) is FunctionType and callee.__globals__ is passage.namespace:
            return Cause(f"cellgraph has no source for {name}", NO_SOURCE)
        if module.definition_of(inspect.getattr_static(callee, "__wrapped__", None)):
            return Cause(f"{name} is not inlined: a library's decorator wraps it")
        is_users = context.profile is not None and lowered in context.profile.receivers
        if callee is UNKNOWN and (is_users or not isinstance(tree.func, ast.Attribute)):
            return Cause(f"what {name} calls could not be inlined")
        return Cause(
            f"{name} has no native form" + " for these arguments" * bool(library.identify(callee)), NO_FORM
        )
    if definition.obstacle:
        return Cause(f"{name} is not inlined: {definition.obstacle}")
    if definition.scope in [outer.body.graph.scope for outer in with_callers(context)]:
        return Cause(f"{name} is not inlined: it is recursive")
    if definition.is_too_long or len(definition.body.order) > MAX_NODES // 2:
        return Cause(f"{name} is not inlined: it is too long")
    if definition.scope.function is not None and definition.scope.function.args.kwarg:
        return Cause(f"{name} is not inlined: it takes `**` arguments", "Name its parameters.")
    return Cause(f"{name} is not inlined")


def exit_cause(left: Exit, passages: Passages, changed: set[str] | None = None) -> Cause:
    """`changed` has the names that host code was seen to rebind."""
    (context, lowered), reason, passage = left.origin, left.reason, passages.of_origin(left.origin)
    source, result = passage.quote(lowered.range), next(iter(lowered.outputs), None)
    native = context.values[result].current.type if result in context.values else ()
    seen = context.profile.types.get(result, ()) if context.profile and result else ()
    text = f"in {source}, {reason.value}"
    if reason is Reason.UNUSUAL and generic.PLAIN.get(lowered.op, lowered.op) in _DIVISIONS:
        text += ", such as a divisor of zero"
    if reason is Reason.OVERFLOW and (types.INT in native or types.BIGINT in seen):
        text = f"{_result(left.origin, passage)} outgrew 64 bits"
    elif (
        reason is Reason.TYPE
        and (new := tuple(atom for atom in seen if atom not in native))
        and native
        and types.ANY not in native
    ):
        text = f"{_result(left.origin, passage)} changed from {types.show(native)} to {_in_words(new)}"
    elif reason is Reason.UNSEEN:
        text = f"{source} had not run before it was compiled"
    elif reason is Reason.RAISES:
        text = f"{source} raised an exception"
    elif reason is Reason.HOST:
        text = f"the recursion reached {source}, which only Python does"
    elif reason is Reason.CHANGED and changed:
        text = f"Python code rebound {', '.join(f'`{name}`' for name in sorted(changed))}"
    return Cause(text, _EXIT_ADVICE.get(reason, ""))


def recompile_cause(attempt: Attempt, passages: Passages) -> Cause:
    """The guards of the earlier region against those of the new one, or else its commonest exit."""
    old, new = attempt.earlier, attempt.program
    assert old is not None
    assert new is not None
    known = {(place.kind, place.name): place for place in old.graph.places}
    pairs = [(known[key], place) for place in new.graph.places if (key := (place.kind, place.name)) in known]
    if changes := [text for before, now in pairs if (text := _callee_change(before, now.expected))]:
        return Cause(_listed(changes))
    if changes := _redefined_classes(old, new):
        return Cause(_listed(changes))
    if exits := Counter({left: n for left, n in attempt.exits.items() if left.reason.is_early}):
        ((left, _),) = exits.most_common(1)
        cause = exit_cause(left, passages)
        where = passages.of_origin(left.origin).where(left.origin.node.range.line)
        return Cause(f"{cause.text} ({where})", cause.advice)
    if changes := [text for before, now in pairs if (text := _value_change(before, now, new.graph.scope))]:
        return Cause(_listed(changes))
    if old.numpy_errors is not new.numpy_errors:
        return Cause("NumPy's error settings had changed")
    return Cause("the earlier code did not accept the values that it met")


def _redefined_classes(old: Program, new: Program) -> list[str]:
    before, now = ([place for place in p.graph.places if place.kind == "class"] for p in (old, new))
    names, kept = {place.name for place in now}, [place.key for place in now]
    return [
        f"`{place.name}` was redefined" for place in before if place.name in names and place.key not in kept
    ]


def stale_cause(program: Program, module: SessionModule) -> str:
    """Which of the global functions that it was made for have been rebound since."""
    places = (
        place for place in program.graph.places if place.kind == "global" and isinstance(place.expected, Body)
    )
    changes = (_callee_change(place, module.body_of(place.namespace.get(place.key))) for place in places)
    return _listed([change for change in changes if change])


def _in_words(type_: types.Type) -> str:
    return "another type" if types.ANY in type_ else types.show(type_)


def _listed(texts: list[str]) -> str:
    texts = list(dict.fromkeys(texts))
    return "; ".join(texts[:3]) + f"; and {len(texts) - 3} more" * (len(texts) > 3)


def _callee_change(before: Place, now: Any) -> str:
    if before.expected is now or not (isinstance(before.expected, Body) or isinstance(now, Body)):
        return ""
    if not isinstance(now, LinkedBody):
        return f"`{before.name}` is no longer the function that it was"
    old, new = getattr(before.expected, "definition", None), now.definition
    if old is not None and old.qualname == new.qualname != "<lambda>" and new.version >= old.version:
        return f"`{new.qualname}` was redefined in {new.cell}"
    return f"`{before.name}` is now `{new.qualname}`, from {new.cell}"


def _value_change(before: Place, now: Place, scope: Scope) -> str:
    if isinstance(before.expected, Pinned) and isinstance(now.expected, Pinned):
        same = before.expected.admits(now.expected.value)
        return (
            "" if same else f"`{now.name}` changed from {before.expected.value!r} to {now.expected.value!r}"
        )
    old, new = before.value.type, now.value.type
    if set(new) <= set(old) or {types.ANY, types.KEPT} & {*old}:
        return ""
    old, new = (tuple(atom for atom in type_ if atom is not types.UNBOUND) for type_ in (old, new))
    root = now
    while root.parent is not None:
        root = root.parent
    is_variable = root.kind != "argument" or root.key < len(scope.variables)
    name = f"`{now.name}`" if is_variable else "what it loops over"
    return f"{name} changed from {types.show(old)} to {_in_words(new)}" if old != new else ""

"""The two rounds: which passes run, and in what order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from ..frontend.scope import bound_names, statements_of
from ..ir import inspection, types
from ..ir.context import Body, Context, Place, Profile
from ..ir.graph import Graph, Node, Value, ingredients
from ..ir.op import EXIT, LOOP
from ..ops import array_ops_are_awaited, callees, frame, generators, generic, load_container_ops, load_ops
from ..reasons import NumPyErrors, Reason
from . import recursion
from .aliases import forward_aliases
from .backups import ask_for_checkpoints, drop_backups
from .carried_tuples import carry_tuples_as_items
from .carried_views import carry_views_as_subscripts
from .checkpoints import place_checkpoints
from .common_subexpressions import eliminate_common_subexpressions
from .conditions import refine
from .counted_loops import count_loops
from .dead_code import remove_dead_code
from .detours import add_detours
from .dissolve_generators import dissolve_generators
from .dissolve_objects import dissolve_objects
from .dissolve_tuples import dissolve_tuples
from .escape import mark_transient, mark_virtual
from .examples import example_of
from .field_types import field_types
from .flatten_scopes import flatten_scopes
from .fold_branches import fold_branches
from .fuse import fuse
from .inline import borrow_paths, inline_calls
from .instantiate import instantiate
from .link import UNKNOWN, Links, Live, namespace_of
from .masked_stores import fuse_masked_stores, update_selections_afresh
from .partition import partition
from .promote import promote, stored_places
from .propagate import Folds, propagate
from .recursion import Signature
from .renewals import mark_renewals
from .sequence_operands import convert_sequence_operands
from .shapes import forget_unused_shapes, widened
from .split_unions import split_unions
from .temporaries import mark_temporaries

#: Dissolving a tuple may bare an object, and the other way round.
_DISSOLVING_ROUNDS = 3
_LOADS = (frame.LOAD_GLOBAL, frame.LOAD_CELL, frame.BOUND, generic.GETATTR)
_ORDINARY_EXITS = (Reason.FINISHED.name, Reason.UNSEEN.name)
_CHECKING = (NumPyErrors.CHECK_RESULTS, NumPyErrors.CHECK_EACH_OP)


@dataclass
class Program:
    graph: Graph
    #: One for each call that was inlined.
    inlined: list[Body]
    #: The functions that the graph still calls or hands to the host. Each is partitioned on its own.
    referred: list[Body]
    numpy_errors: NumPyErrors
    #: Whether it is right only while NumPy's warnings can neither raise nor call back.
    lacks_backups: bool = False


def round_one(body: Body, live: Live) -> Graph:
    """Deabstract as far as one cell allows. `live` resolves that cell's functions and nothing else."""
    graph, links = _start(body, None, live, set())
    inline_calls(graph.body, links)
    graph.body.params = [place.value for place in links.places if place.kind != "global"]
    for node in graph.body.walk():
        node.attrs.pop("_place", None)
        if node.op is generic.CALL and (load := node.inputs[0].made_by(frame.LOAD_GLOBAL)):
            node.attrs["callee"] = load.attrs["name"]
    _run(graph, dissolve_tuples, fold_branches, remove_dead_code)
    inspection.inspect(graph)
    return graph


def round_two(body: Body, live: Live, profile: Profile | None, whole_call: bool = False) -> Program:
    """Link `body` by its live bindings, deabstract it, and partition it into one region."""
    load_ops()
    return _RoundTwo(body, live, profile, whole_call).run()


def round_two_on_scalars(body: Body, live: Live, profile: Profile) -> Program | None:
    """The same without the ops on whole arrays, which take long to load. None if those might be of use."""
    if not array_ops_are_awaited() or _makes_arrays(profile):
        return None
    load_container_ops()
    program = _RoundTwo(body, live, profile, whole_call=False).run()
    for node in program.graph.walk_all():
        if node.host or (node.op is EXIT and node.attrs["reason"] not in _ORDINARY_EXITS):
            return None
    return program


def _makes_arrays(profile: Profile) -> bool:
    made = (type_ for value, type_ in profile.types.items() if value.node and value.node.op not in _LOADS)
    has_arrays = any(isinstance(atom, types.Array) for type_ in made for atom in type_)
    return has_arrays or any(
        map(_makes_arrays, (p for p in profile.callees.values() if not p.is_of_subroutine))
    )


class _RoundTwo:
    """An attempt that finds out that it assumed too much starts again, knowing better."""

    def __init__(self, body: Body, live: Live, profile: Profile | None, whole_call: bool) -> None:
        self._body, self._live, self._profile, self._whole_call = body, live, profile, whole_call
        self._volatile_at_first = live.volatile
        self._rebound = {node.attrs["name"] for node in body.graph.body.walk() if node.op in frame.STORES}
        self._vetoed, self._unfit = set[Node](), set[Body]()
        self._signatures, self._folds = dict[Body | None, Signature](), Folds()

    def run(self) -> Program:
        while True:
            graph, links = _start(self._body, self._profile, self._live, self._rebound)
            graph.is_call, links.whole_call = self._whole_call, self._body if self._whole_call else None
            links.vetoed, links.unfit = self._vetoed, self._unfit
            inlined = inline_calls(graph.body, links) + _add_subroutines(graph, links)
            if self._check_links(graph, links) and self._type(graph, links) and self._partition(graph):
                break
        _finish(graph)
        lacks_backups = drop_backups(graph, self._live.warnings_are_inert())
        return Program(graph, inlined, _referred(graph, links), self._live.numpy_errors, lacks_backups)

    # Each of these three steps returns whether the attempt may go on.

    def _check_links(self, graph: Graph, links: Links) -> bool:
        volatile = (
            _rebound_by_host(graph)
            | _rebound_elsewhere(graph)
            | _aliased_cells(graph)
            | recursion.shared_by_calls(graph)
            | _resized_by_host(links)
            | links.assigned_members
        ) - self._live.volatile
        late = {place.name for place in stored_places(graph.body) if not place.rebound}
        idle = _unstepped_expressions(graph)
        if not (volatile or late or idle):
            return True
        self._live = replace(self._live, volatile=self._live.volatile | volatile)
        self._rebound |= late
        self._vetoed |= idle
        return False

    def _type(self, graph: Graph, links: Links) -> bool:
        if self._live.numpy_errors in _CHECKING and add_detours(graph):
            self._live = replace(self._live, numpy_errors=NumPyErrors.CHECK_EACH_OP)
        for part in graph.parts:
            count_loops(part.body, links)
        graph.places = links.places
        for called in graph.subroutines.values():
            called.places += filter(_is_shared, links.places)
        for part in graph.parts:
            part.body.params = [place.value for place in part.places]
            _run(part, dissolve_generators, promote, dissolve_tuples)
        _type_parameters(graph, links)
        for body in (None, *graph.subroutines):
            self._signatures.setdefault(body, Signature(body)).impose(graph, links)
        for part in graph.parts:
            _specialise(part, links, self._live.numpy_errors, self._folds)
        if not self._folds.have_held():
            return False
        failed = {n.attrs["_counts"] for n in graph.walk_all() if "_counts" in n.attrs and _has_failed(n)}
        self._vetoed |= failed
        return not failed

    def _partition(self, graph: Graph) -> bool:
        recursion.exit_at_crossings(graph)
        for part in graph.parts:
            _run(part, partition)
        if misses := recursion.misses_to_cross(graph):
            self._vetoed |= misses
            del self._signatures[None]
            return False
        have_widened = [self._signatures[body].widen(graph) for body in (None, *graph.subroutines)]
        if any(have_widened):
            return False
        recursion.drop_uncalled(graph)
        if refused := recursion.unfit_subroutines(graph):
            self._unfit |= refused
            # What only they made volatile need no longer be.
            self._live = replace(self._live, volatile=self._volatile_at_first)
        return not refused


def _finish(graph: Graph) -> None:
    """The passes that cannot prove an attempt wrong."""
    _run(graph, forget_unused_shapes)
    for part in graph.parts:
        _run(part, update_selections_afresh, forward_aliases, mark_virtual, mark_temporaries)
        if not graph.subroutines:
            _run(part, carry_views_as_subscripts, carry_tuples_as_items)
        _run(part, ask_for_checkpoints, place_checkpoints)
        _run(part, eliminate_common_subexpressions, remove_dead_code, fuse, fuse_masked_stores)
        _run(part, mark_renewals)
        if part is not graph:
            _drop_unread_places(part)
        inspection.inspect(part)
    mark_transient(graph)


def _has_failed(derived: Node) -> bool:
    """On the host, a piece of a paraphrase would warn from the wrong line."""
    return "_exit" in derived.attrs or (bool(derived.host) and "_paraphrases" in derived.attrs)


def _specialise(graph: Graph, links: Links, numpy_errors: NumPyErrors, folds: Folds) -> None:
    reached = propagate(graph, numpy_errors, folds)
    _run(graph, fold_branches)
    for _ in range(_DISSOLVING_ROUNDS):
        changed = refine(graph) | flatten_scopes(graph) | dissolve_objects(graph) | dissolve_tuples(graph)
        changed |= convert_sequence_operands(graph, links) | split_unions(graph, links)
        if not changed | _paraphrase(graph, links, folds):
            break
        reached = propagate(graph, numpy_errors, folds, reached)
        _run(graph, fold_branches)


def _paraphrase(graph: Graph, links: Links, folds: Folds) -> bool:
    if not any(node.op.name.startswith("numpy.") and not node.op.overloads for node in graph.body.walk()):
        return False
    from .paraphrase import paraphrase_calls  # It needs the ops on whole arrays, which are loaded by now.

    return paraphrase_calls(graph, links, folds)


def _run(graph: Graph, *passes: Callable[[Graph], Any]) -> None:
    for step in passes:
        step(graph)
        for inspector in inspection.pass_inspectors:
            inspector(graph)


def _start(body: Body, profile: Profile | None, live: Live, rebound: set[str]) -> tuple[Graph, Links]:
    lowered, links = body.graph, Links(live, rebound)
    scope, links.field_types = lowered.scope, field_types(profile)
    assigned = _assigned(lowered)
    places = [links.place("argument", None, n, param.name) for n, param in enumerate(lowered.params)]
    for place in places[: len(scope.variables)]:
        place.rebound = place.name in assigned
    block = instantiate(Context(body, None, profile), [place.value for place in places], None)
    loop = next(node for node in block.nodes if node.op is LOOP) if lowered.loop else None
    return Graph(lowered.name, block, scope, loop), links


def _assigned(lowered: Graph) -> set[str]:
    if lowered.loop is not None:
        return set(lowered.loop.attrs["_carried"])
    scope = lowered.scope
    return set(bound_names(statements_of(scope.function))) - set(scope.cells) if scope.function else set()


def _add_subroutines(graph: Graph, links: Links) -> list[Body]:
    """Give the graph those that it calls, and those that they call. Returns the bodies that they hold."""
    inlined, links.whole_call = list[Body](), None
    while pending := [body for body in links.subroutines if body not in graph.subroutines]:
        body, call = pending[0], links.subroutines[pending[0]]
        assert call.origin is not None
        assert call.origin.context.profile is not None
        profile, lowered, places = call.origin.context.profile.family[body], body.graph, list[Place]()
        for position, (param, operand) in enumerate(zip(lowered.params, call.inputs, strict=True)):
            value = Value(None, param.name, profile.types.get(param, (types.ANY,)))
            links.examples[value] = example_of(operand.current, links)
            places.append(Place("argument", None, position, param.name, value))
            places[-1].rebound = param.name in _assigned(lowered)
        borrow_paths(profile, body, links)
        block = instantiate(Context(body, None, profile), [place.value for place in places], None)
        graph.subroutines[body] = Graph(lowered.name, block, lowered.scope, places=places, is_call=True)
        inlined += [body, *inline_calls(block, links)]
    return inlined


def _is_shared(place: Place) -> bool:
    return place.kind != "argument" and not place.rebound


def _drop_unread_places(subroutine: Graph) -> None:
    """Each call reads its places again."""
    read = {value for node in subroutine.body.walk() for value in ingredients(node.inputs)}
    subroutine.places = [p for p in subroutine.places if p.kind == "argument" or p.value in read]
    subroutine.body.params = [place.value for place in subroutine.places]


def _unstepped_expressions(graph: Graph) -> set[Node]:
    """The generator expressions that only the host would step, for which CPython's own is the quicker."""
    nodes = list(graph.walk_all())
    stepped = [node.attrs["_code"] for node in nodes if node.op is generators.FUNCTION_OF]
    idle = (n for n in nodes if n.op is generators.NEW and not any(n.attrs["_code"] is c for c in stepped))
    calls = (node.origin.context.caller for node in idle if node.origin)
    return {call.node for call in calls if call and "_comprehension" in call.node.attrs}


def _rebound_by_host(graph: Graph) -> set[str]:
    """The globals and cells that opaque nodes assign."""
    opaque = (node.attrs for node in graph.walk_all() if node.op is frame.OPAQUE)
    return {name for attrs in opaque for name in attrs["_binds"] if name not in attrs["_rebinds"]}


def _resized_by_host(links: Links) -> set[str]:
    """The global arrays that a callee may resize. NumPy refuses to while a region refers to them."""
    return {
        name
        for thing in links.objects.values()
        if type(thing) is FunctionType and "resize" in thing.__code__.co_names
        for name in thing.__code__.co_names
        if isinstance(types.atom_of(thing.__globals__.get(name)), types.Array)
    }


def _rebound_elsewhere(graph: Graph) -> set[str]:
    """The globals of other modules that it assigns. They stay there, since it may read them as attributes."""
    stores = (node for node in graph.body.walk() if node.op is frame.STORE_GLOBAL)
    return {node.attrs["name"] for node in stores if namespace_of(node) is not graph.scope.namespace}


def _aliased_cells(graph: Graph) -> set[str]:
    """A cell of a function that is no place could be any that the graph stores under the same name."""
    accesses = [node for node in graph.body.walk() if node.op in (frame.LOAD_CELL, frame.STORE_CELL)]
    stored = {node.attrs["name"] for node in accesses if node.op is frame.STORE_CELL}
    return stored & {node.attrs["name"] for node in accesses if node.inputs[-1].made_by(callees.CLOSURE_CELL)}


def _type_parameters(graph: Graph, links: Links) -> None:
    read = {value for part in graph.parts for value in part.body.read_values()}

    def type_of(place: Place) -> types.Type:
        thing = links.objects[place]
        atom = types.ANY if thing is UNKNOWN else types.atom_of(thing)
        atom = widened(atom, [known.get(place.name, ()) for known in links.live.earlier])
        if place.value in read:
            return (atom,)
        if not place.rebound:
            return (types.ANY,)
        replaceable = thing is UNKNOWN or not types.is_object(atom) or atom is types.STR
        return (types.KEPT,) if replaceable else types.join((atom,), (types.UNBOUND,))

    for place in graph.places:
        place.value.type = type_of(place)


def _referred(graph: Graph, links: Links) -> list[Body]:
    found = []
    for node in graph.body.walk():
        for value in node.inputs if node.host else ():
            made = value.made_by(frame.FUNCTION)
            thing = made.attrs["_code"] if made else links.object_of(value)
            if (made or type(thing) is FunctionType) and (body := links.live.body_of(thing)):
                found.append(body)
    return list(dict.fromkeys(found))

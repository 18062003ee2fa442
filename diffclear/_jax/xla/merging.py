"""Merging XLA's many small fusions into a few that have many results.

Each of XLA's fusions has one result, so every value that is used twice ends one, and a mechanism's
equations make hundreds. Merged, they compile up to a third sooner, and keep their values in
registers. This must follow XLA's passes, which abort on a fusion that they did not make.

Fusions are merged if they have one shape and are at one level. A level counts the changes of shape,
and the other operations, on the longest path from the computation's inputs. So no merged fusion can
depend on itself.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .listing import Computation, Instruction

_ARITHMETIC = frozenset(
    """abs add and bitcast broadcast ceil clamp compare constant convert divide exponential floor
    is-finite maximum minimum multiply negate not or parameter reshape round-nearest-afz
    round-nearest-even rsqrt select sign slice sqrt subtract tanh xor""".split()  # noqa: SIM905
)
_LIBRARY_CALLS = frozenset({"atan2", "cosine", "log", "power", "remainder", "sine"})
"""These would keep a whole fusion out of the vector lanes, and so join only those of scalars."""
_FREE = "bitcast", "constant", "parameter"
"""Outside a fusion, these are no work."""

_MOST_SCALAR_RESULTS = 48
"""Scalars with more results feed a derivative's lanes, and are quicker if they go between those."""

_MOST_OPERATIONS = 3000
"""A fusion is closed at this size, since the time to compile it grows faster than that."""


class _Place(NamedTuple):
    """Where an instruction belongs. One without an `extent` is not merged."""

    level: int
    extent: str | None


def merged(
    computation: Computation, callees: Mapping[str, Computation], largest: int
) -> list[Computation]:
    """Return the bodies of the new fusions, and then the computation that calls them.

    Fusions are merged if their results have no more than the `largest` number of entries.
    """
    places: dict[str, _Place] = {}
    groups: dict[_Place, list[Instruction]] = defaultdict(list)
    operations: dict[_Place, int] = defaultdict(int)
    needed = set()  # The values that are read outside their own group.
    for instruction in computation.instructions:
        extent = _extent_if_mergeable(instruction, callees, largest)
        sources = [*instruction.inputs, *instruction.predecessors]
        level = 0
        for source in sources:
            is_new_level = extent is None or places[source].extent != extent
            level = max(level, places[source].level + is_new_level)
        place = _Place(level, extent)
        while extent and operations[place] > _MOST_OPERATIONS:
            place = place._replace(level=place.level + 1)
        operations[place] += len(_parts(instruction, callees))
        places[instruction.name] = place
        groups[place].append(instruction)
        needed.update(name for name in sources if places[name] != place)
        if instruction.is_root:
            needed.add(instruction.name)

    types = {instruction.name: instruction.type for instruction in computation.instructions}
    bodies = []
    instructions = []
    for place in sorted(groups, key=lambda place: place.level):
        members = groups[place]
        if place.extent is None or not _is_worth_merging(members, needed, computation):
            instructions += members
        else:
            body, calls = _as_one(members, needed, types, callees)
            bodies.append(body)
            instructions += calls
    return [*bodies, computation._replace(instructions=instructions)]


def _is_worth_merging(members: list[Instruction], needed: set[str], within: Computation) -> bool:
    results = sum(member.name in needed for member in members)
    is_crowded = members[0].size == 1 and results > _MOST_SCALAR_RESULTS
    runs_once = within.heading.startswith("ENTRY")
    return len(members) > 1 and (runs_once or not is_crowded)


def _parts(instruction: Instruction, callees: Mapping[str, Computation]) -> list[Instruction]:
    """Return the operations of an elementwise fusion, or else the instruction itself."""
    if instruction.opcode == "fusion" and instruction.attributes.startswith(", kind=kLoop"):
        return callees[instruction.callee("calls")].instructions
    return [instruction]


def _extent_if_mergeable(
    instruction: Instruction, callees: Mapping[str, Computation], largest: int
) -> str | None:
    """Return the dimensions and layout of an instruction that can be merged, or else None."""
    if instruction.opcode in _FREE:
        return None
    parts = _parts(instruction, callees)
    if instruction.type.startswith(("(", "token")) or "backend_config" in instruction.attributes:
        return None
    size = instruction.size
    allowed = _ARITHMETIC | _LIBRARY_CALLS if size == 1 else _ARITHMETIC
    if not 0 < size <= largest or any(part.opcode not in allowed for part in parts):
        return None
    if size > 1 and (size % 4 or str(size) not in re.findall(r"\d+", instruction.extent)):
        return None  # The emitter vectorises only a whole number of vectors along one axis.
    # In a loop a result may overwrite an argument of its size, which must be read in step with it.
    others = {part.name for part in parts if part.opcode == "parameter" and part.size != size}
    slices = (part for part in parts if part.opcode == "slice" and part is not instruction)
    is_in_step = size == 1 or all(part.inputs[0] in others for part in slices)
    return instruction.extent if is_in_step else None


def _as_one(
    members: list[Instruction],
    needed: set[str],
    types: Mapping[str, str],
    callees: Mapping[str, Computation],
) -> tuple[Computation, list[Instruction]]:
    """Return one fusion's body, and the instructions that take the place of the `members`."""
    name = f"{members[-1].name}.merged"
    own = {member.name for member in members}
    arguments = list(dict.fromkeys(n for member in members for n in member.inputs if n not in own))
    within = {argument: f"{name}.{index}" for index, argument in enumerate(arguments)}
    body = [
        Instruction(within[argument], types[argument], "parameter", str(index))
        for index, argument in enumerate(arguments)
    ]
    for member in members:
        body += _opened(member, within, callees)

    results = [member for member in members if member.name in needed]
    joined = f"({', '.join(result.type for result in results)})"
    roots = ", ".join(within[result.name] for result in results)
    body.append(Instruction(f"{name}.results", joined, "tuple", roots, is_root=True))
    before = dict.fromkeys(n for member in members for n in member.predecessors if n not in own)
    attributes = f", kind=kLoop, calls={name}.body"
    calls = [Instruction(name, joined, "fusion", ", ".join(arguments), attributes, tuple(before))]
    for index, result in enumerate(results):
        part = Instruction(result.name, result.type, "get-tuple-element", name, f", index={index}")
        calls.append(part._replace(is_root=result.is_root))
    return Computation(f"{name}.body", body), calls


def _opened(
    member: Instruction, within: dict[str, str], callees: Mapping[str, Computation]
) -> Iterator[Instruction]:
    """Yield a member's operations. `within` has the names in the body, and gains its own."""
    if member.opcode == "fusion":
        parts = callees[member.callee("calls")].instructions
        names = {}
    else:
        parts = [member._replace(is_root=True)]
        names = {name: within[name] for name in member.inputs}
    arguments = member.inputs
    for index, part in enumerate(parts):
        if part.opcode == "parameter":
            names[part.name] = within[arguments[int(part.operands)]]
        else:
            name = f"{member.name}.part{index}"
            names[part.name] = name
            operands = ", ".join(names[source] for source in part.inputs) or part.operands
            yield Instruction(name, part.type, part.opcode, operands, part.attributes)
        if part.is_root:
            within[member.name] = names[part.name]

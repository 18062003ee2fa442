"""Dropping the axes of length one from a fusion's arithmetic.

XLA moves a reshape up through the arithmetic before it, and can leave a large fusion half in each
shape. Its emitter then writes out one half afresh for every value that crosses to the other. For a
spatial loop's Jacobian that took more memory than a computer has.
"""

import re

from .listing import Computation, Instruction

_ELEMENTWISE = frozenset(
    {
        "abs",
        "add",
        "compare",
        "divide",
        "maximum",
        "minimum",
        "multiply",
        "negate",
        "select",
        "subtract",
    }
)

_FEWEST_CROSSINGS = 8


def squeezed(fusion: Computation) -> Computation:
    """Return a fusion's body in which each value crosses to another shape at most once."""
    if sum(part.opcode == "bitcast" for part in fusion.instructions) < _FEWEST_CROSSINGS:
        return fusion
    made: dict[str, Instruction] = {}
    origins: dict[str, Instruction] = {}  # What each value is a reshape of, or else itself.
    types = {part.name: part.type for part in fusion.instructions}

    def shaped(name: str, kind: str) -> str:
        """Return the name of a value in this type, reshaped straight from its origin if need be."""
        origin = origins[name]
        if origin.type == kind:
            return origin.name
        alias = f"{origin.name}.as" + re.sub(r"\W", "_", kind)
        made.setdefault(alias, Instruction(alias, kind, "bitcast", origin.name))
        return alias

    for part in fusion.instructions:
        inputs = part.inputs
        if part.opcode == "bitcast" and _squeezed(types[inputs[0]]) == _squeezed(part.type):
            origins[part.name] = origins[inputs[0]]
            continue
        is_scalar_spread = part.opcode == "broadcast" and "[]" in types[inputs[0]]
        is_arithmetic = part.opcode in _ELEMENTWISE or is_scalar_spread
        wanted = [_squeezed(types[name]) if is_arithmetic else types[name] for name in inputs]
        # A parameter or a constant has no inputs, and keeps the text that stands in their place.
        operands = ", ".join(map(shaped, inputs, wanted)) or part.operands
        kind = _squeezed(part.type) if is_arithmetic else part.type
        made[part.name] = part._replace(type=kind, operands=operands, is_root=False)
        origins[part.name] = made[part.name]
    (root,) = (part for part in fusion.instructions if part.is_root)
    result = shaped(root.name, root.type)
    made[result] = made[result]._replace(is_root=True)
    return fusion._replace(instructions=list(made.values()))


def _squeezed(kind: str) -> str:
    """Drop the axes of length one from an array's type, if its layout is the usual one."""
    parts = re.fullmatch(r"(\w+)\[([\d,]+)\]\{([\d,]+)\}", kind)  # Such as f64[1,8]{1,0}.
    if parts is None:
        return kind
    element, dimensions, layout = parts.groups()
    lengths = dimensions.split(",")
    if layout != _layout(len(lengths)):
        return kind
    lengths = [length for length in lengths if length != "1"]
    if not lengths:
        return f"{element}[]"
    return f"{element}[{','.join(lengths)}]{{{_layout(len(lengths))}}}"


def _layout(rank: int) -> str:
    """Return the usual, row-major layout, which XLA writes with the fastest axis first."""
    return ",".join(map(str, reversed(range(rank))))

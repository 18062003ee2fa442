"""XLA's text form of a program, as far as `kernels.py` and `merging.py` need to read it."""

import math
import re
from typing import NamedTuple

NAME = re.compile(r"%[\w.-]+")

_COMPUTATION = re.compile(r"^((?:ENTRY )?(%[\w.-]+) [^\n]*\{)\n(.*?)\n\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r" *(ROOT )?(%[\w.-]+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(, .*)?")
_PREDECESSORS = re.compile(r", control-predecessors=\{(.*?)\}")


class Instruction(NamedTuple):
    """One line of a computation: `name = type opcode(operands), attributes`."""

    name: str
    type: str
    opcode: str
    operands: str
    attributes: str = ""
    predecessors: tuple[str, ...] = ()
    """What must run first, as when this overwrites a value that those read."""
    is_root: bool = False

    def __str__(self) -> str:
        call = f"{self.name} = {self.type} {self.opcode}({self.operands}){self.attributes}"
        if self.predecessors:
            call += f", control-predecessors={{{', '.join(self.predecessors)}}}"
        return f"ROOT {call}" if self.is_root else call

    @property
    def inputs(self) -> list[str]:
        return NAME.findall(self.operands)

    @property
    def extent(self) -> str:
        """The dimensions and the layout of an array, without the type of its entries."""
        return self.type[self.type.index("[") :]

    @property
    def size(self) -> int:
        return math.prod(map(int, re.findall(r"\d+", self.extent.partition("]")[0])))

    def callee(self, attribute: str) -> str:
        """Return the computation that an attribute such as `calls` or `body` names."""
        return NAME.findall(self.attributes.partition(f" {attribute}=")[2])[0]


class Computation(NamedTuple):
    """A named list of instructions, such as a fusion's body. One that was read has a `heading`."""

    name: str
    instructions: list[Instruction]
    heading: str = ""

    def __str__(self) -> str:
        return "\n".join([self.heading or f"{self.name} {{", *map(str, self.instructions), "}\n"])


def read(text: str) -> tuple[str, list[Computation]]:
    """Return a program's heading and its computations. Each follows those that it calls."""
    computations = [
        Computation(name, [_instruction(line) for line in body.split("\n")], heading)
        for heading, name, body in _COMPUTATION.findall(text)
    ]
    return text[: text.index(computations[0].heading)], computations


def _instruction(line: str) -> Instruction:
    parts = _INSTRUCTION.fullmatch(line)
    if parts is None:
        raise ValueError(f"cannot read XLA's instruction {line[:200]!r}")
    root, name, kind, opcode, operands, attributes = parts.groups("")
    predecessors = tuple(NAME.findall("".join(_PREDECESSORS.findall(attributes))))
    attributes = _PREDECESSORS.sub("", attributes)
    return Instruction(name, kind, opcode, operands, attributes, predecessors, bool(root))

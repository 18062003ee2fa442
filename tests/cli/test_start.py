"""What a command loads as it starts."""

import subprocess
import sys


def test_the_commands_load_no_slow_library_before_they_need_it():
    code = "import sys, diffclear.cli.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "diffclear.identification.fit" in loaded
    assert not {"matplotlib", "scipy.signal", "scipy.stats", "xarray"} & set(loaded)


KINDS = """
import sys
from diffclear._part import Part
from diffclear.cli import app

app(["init", "press", sys.argv[1]], standalone_mode=False)
assert "diffclear._api" not in sys.modules
known = Part.members()
import diffclear._api
assert Part.members() == known
assert "revolute" in known
"""


def test_a_command_knows_every_public_kind_of_part_without_the_public_names(tmp_path):
    subprocess.run([sys.executable, "-c", KINDS, tmp_path], check=True)

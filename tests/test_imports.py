import subprocess
import sys

PROGRAM = """
import sys
from intrinsic_control import options, rewards, subgoals, task_graphs
from jax._src import xla_bridge

heavy = {"flax", "envpool", "gymnax", "mujoco", "matplotlib", "orbax", "PIL"}
print(sorted(heavy & set(sys.modules)), xla_bridge.backends_are_initialized())
"""


def test_the_four_families_load_no_heavy_library_and_start_no_backend():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.strip() == "[] False"

"""`disable_gc` leaves the garbage collector as the user configured it."""

SCRIPT = """
import gc, weakref
from skerry.shared.importing import disable_gc

class Node:
    pass

node = Node()
node.cycle, reference = node, weakref.ref(node)
{setup}
with disable_gc():
    objects = [[] for _ in range(20_000)]
del node
gc.collect()
print(gc.isenabled(), reference() is None)
"""


def test_disable_gc_keeps_earlier_objects_collectable(run_script):
    assert run_script(SCRIPT.format(setup="")).stdout == "True True\n"


def test_disable_gc_keeps_frozen_objects_frozen(run_script):
    assert run_script(SCRIPT.format(setup="gc.freeze()")).stdout == "True False\n"

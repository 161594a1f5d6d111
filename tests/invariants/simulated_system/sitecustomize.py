"""Makes the standard library look like that of macOS or Windows to skerry's modules.

Python imports this in every process that has its directory in PYTHONPATH, including Ray's workers.
Other packages see the real library, because their compiled parts are built for Linux.
"""

import builtins
import json
import os
import subprocess
import types

SETTINGS = json.loads(os.environ["SIMULATED_SYSTEM"])
POSIX_POPEN_KEYWORDS = {"pass_fds", "preexec_fn", "process_group", "start_new_session"}
CREATE_NEW_PROCESS_GROUP = 0x200


class WindowsPopen(subprocess.Popen):
    def __init__(self, *args, creationflags=0, startupinfo=None, **options):
        assert not options.keys() & POSIX_POPEN_KEYWORDS, options
        handles = startupinfo.lpAttributeList["handle_list"] if startupinfo else []
        assert all(map(os.get_inheritable, handles))
        group = 0 if creationflags & CREATE_NEW_PROCESS_GROUP else None
        super().__init__(*args, pass_fds=handles, process_group=group, **options)


REPLACEMENTS = {"sys": {"platform": SETTINGS["platform"]}}
if SETTINGS["platform"] == "win32":
    REPLACEMENTS["subprocess"] = {
        "Popen": WindowsPopen,
        "STARTUPINFO": types.SimpleNamespace,
        "CREATE_NEW_PROCESS_GROUP": CREATE_NEW_PROCESS_GROUP,
    }


class ModuleView:
    def __init__(self, module):
        vars(self).update(REPLACEMENTS.get(module.__name__, {}), _module=module)

    def __getattr__(self, name):
        if name in SETTINGS["hidden_names"].get(self._module.__name__, ()):
            raise AttributeError(f"{self._module.__name__}.{name} is hidden")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)

    def __reduce__(self):
        return original_import, (self._module.__name__,)


def import_module(name, globals=None, locals=None, fromlist=(), level=0):
    specification = (globals or {}).get("__spec__")
    is_skerry = specification is not None and specification.name.startswith("skerry")
    if is_skerry and name in SETTINGS["hidden_modules"]:
        raise ModuleNotFoundError(f"{name} is hidden")
    module = original_import(name, globals, locals, fromlist, level)
    is_changed = name in SETTINGS["hidden_names"] or name in REPLACEMENTS
    return ModuleView(module) if is_skerry and is_changed else module


original_import, builtins.__import__ = builtins.__import__, import_module

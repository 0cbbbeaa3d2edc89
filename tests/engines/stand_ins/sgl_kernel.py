"""SGLang imports its CUDA kernels even on a CPU. Here each imports, and none can be called."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

__path__ = []
# SGLang has a fallback of its own for this one.
_ABSENT = f"{__name__}.scalar_type"


class _StandIn(ModuleType):
    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _StandIn(f"{self.__name__}.{name}")

    def __call__(self, *arguments, **options):
        raise RuntimeError(f"{self.__name__} needs a GPU")


class _Finder:
    def find_spec(self, name, path, target=None):
        is_ours = name.startswith(f"{__name__}.") and name != _ABSENT
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec):
        return _StandIn(spec.name)

    def exec_module(self, module):
        pass


__getattr__ = _StandIn(__name__).__getattr__
sys.meta_path.append(_Finder())

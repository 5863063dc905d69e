"""Code libraries that compile each function only once.

Numba optimises every function and emits its machine code, then repeats both for the copy that it
links into each caller. Here an inlined function stays unoptimised until it is linked into a kernel,
and a kernel calls another kernel's machine code directly. This uses Numba's private interface.
"""

from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core import codegen, compiler


class Callee(NamedTuple):
    """A reference from a kernel's machine code to another compiled kernel."""

    module: str
    name: str
    signature: Any
    symbol: str

    def load_symbol(self) -> None:
        """Compile or load the callee, and bind `symbol` to it: symbols differ between processes."""
        dispatcher = getattr(import_module(self.module), self.name).compiled
        dispatcher.compile(self.signature)
        result = dispatcher.overloads[self.signature]
        address = result.library.get_pointer_to_function(result.fndesc.mangled_name)
        if not address:
            raise LookupError(self.symbol)
        binding.add_symbol(self.symbol, address)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The LLVM module of one kernel."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.callees: set[Callee] = set()

    def add_linking_library(self, library: Any) -> None:
        if hasattr(library, "as_callee"):  # the cache sets this
            self.callees.add(library.as_callee)
        else:
            self.callees |= getattr(library, "callees", set())
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Run only cheap passes, since the kernel is fully optimised after linking."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class _InlinedLibrary(_KernelLibrary):
    """The LLVM module of an inlined function, which can only be linked into another library."""

    def _optimize_final_module(self) -> None:
        """Do nothing: the calling kernel is optimised as a whole."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """A stub once finalised, since there is no machine code for Numba's `set_env` to patch."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlinedCompiler(KernelCompiler):
    library_class = _InlinedLibrary

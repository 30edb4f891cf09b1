"""Compiling a tree of subroutines as one program.

By itself numba optimises each function together with all that it calls, and makes machine code for that, so the leaves
are compiled again at every level. Here a subroutine stays LLVM IR until a kernel that Python calls links it in.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import caching, codegen, compiler, registry, runtime, types


class _NoEnvironments:
    """Stands for numba's code generator, which would write to a variable in machine code that does not exist."""

    def set_env(self, *_: object) -> None:
        pass


class _Part(codegen.JITCodeLibrary):
    """A subroutine's own IR, and the libraries that it calls."""

    codegen = _NoEnvironments()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        # LLVM would merge every subroutine that has one caller, and its time grows faster than a function's size.
        for function in _defined(self._final_module):
            if function.linkage == llvm.Linkage.external and b"alwaysinline" not in b" ".join(function.attributes):
                function.add_function_attribute("noinline")
        self._finalized = True

    def get_pointer_to_function(self, _: str) -> int:
        return 0

    def _get_module_for_linking(self) -> Any:
        """For a caller that numba compiles in its own way."""
        module = self._final_module.clone()
        _link_callees(module, self)
        for function in _defined(module):
            if function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        return module


class _Program(codegen.JITCodeLibrary):
    """A kernel with all that it calls."""

    def finalize(self) -> None:
        own = {function.name for function in _defined(self._final_module)}
        self._has_parts = any(isinstance(library, _Part) for library in self._linking_libraries)
        _link_callees(self._final_module, self)
        self._linking_libraries = []
        for function in _defined(self._final_module):
            # So that LLVM may drop it, or the arguments that it ignores. A merely internal one would keep its name,
            # by which code that is loaded later would find it, and call it with all of them.
            if function.name not in own:
                function.linkage = llvm.Linkage.private
        super().finalize()

    def _optimize_final_module(self) -> None:
        """A tree of subroutines gets one pass at level 2. numba's own passes take far longer, and gain it nothing."""
        if not self._has_parts:
            super()._optimize_final_module()
            return
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.loop_unrolling = True
        tuning.slp_vectorization = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _Entry(_Program):
    """A program that no kernel calls."""

    def _get_module_for_linking(self) -> Any:
        """The cache keeps this beside the machine code, and parses it on every load only to list its functions."""
        names = [each.name for each in _defined(self._final_module) if each.linkage == llvm.Linkage.external]
        return llvm.parse_assembly("".join(f'define void @"{name}"() {{ unreachable }}\n' for name in names))


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


def _link_callees(module: Any, caller: Any) -> None:
    libraries = [caller]
    for library in libraries:  # which grows
        if library is caller or isinstance(library, _Part):
            libraries += [each for each in dict.fromkeys(library._linking_libraries) if each not in libraries]
    if entries := [each.name for each in libraries[1:] if isinstance(each, _Entry)]:  # they keep no code to link
        raise TypeError(f"{caller.name} calls the entry point {entries[0]}; only Python may")
    # numba's own libraries come last, since only those of their functions are taken that are already called.
    for library in sorted(libraries[1:], key=lambda each: not isinstance(each, _Part)):
        own = library._final_module if isinstance(library, _Part) else library._get_module_for_linking()
        module.link_in(own, preserve=True)


class _Flags(compiler.Flags):
    """Part of the key by which numba finds each overload. Its own comparison would be a fifth of all compiling."""

    def __hash__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._values == other._values


class _Compiler(compiler.Compiler):
    program = _Program

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        kind = _Part if self.state.flags.no_cpython_wrapper else self.program
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _EntryCompiler(_Compiler):
    program = _Entry


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first importing all that numba would need to compile, which takes longer than a small job."""
        runtime.rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class Dispatcher(registry.CPUDispatcher):
    """What `numba.njit(cache=True, **options)` gives, but for how it is linked."""

    def __init__(self, function: Any, **options: Any) -> None:
        # By its own options, not by the compiler's flags: a kernel inherits `nrt` from whichever calls it first.
        pipeline = _Compiler if options.get("_nrt", True) else _EntryCompiler
        super().__init__(function, targetoptions={"nopython": True, **options}, pipeline_class=pipeline)
        if not options.get("no_cpython_wrapper"):
            self._cache = _Cache(function)

    def cached_signatures(self) -> list[Any]:
        return list(self._cache._cache_file._load_index())

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile a copy for each constant that is passed. LLVM sees those constants anyway."""
        keywords = {name: types.unliteral(kind) for name, kind in dict(keywords).items()}
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

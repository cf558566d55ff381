"""Where numba's compiler is told to do less, so that a first fit waits less.

It would optimise each callee and make its machine code, and then do both again inside every caller,
and every caller's caller. Here a callee is a *step*, which is only translated. It would also unroll
the loops, which makes much code and little speed.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic


def _pass_builder(codegen: Any) -> Any:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    tuning.loop_vectorization = True
    return llvm.create_pass_builder(codegen._tm, tuning)  # noqa: SLF001


class _Unfinished(JITCodeLibrary):
    """A callee's code, which is kept only to be linked into its callers'."""

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy it, since each caller will copy it."""
        module.data_layout = self._codegen._data_layout  # noqa: SLF001
        builder = _pass_builder(self._codegen)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Rolled(JITCodeLibrary):
    """The code of a kernel that counts no references, and so needs none of numba's own passes."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # noqa: SLF001

    def _optimize_final_module(self) -> None:
        builder = _pass_builder(self._codegen)
        builder.getModulePassManager().run(self._final_module, builder)


class BareCompiler(compiler.Compiler):
    """numba's compiler, with one pass of the optimiser that unrolls no loop."""

    def compile_extra(self, func: Callable) -> Any:
        self.state.library = _Rolled(self.state.targetctx.codegen(), func.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


def as_step(function: Callable, options: dict[str, Any]) -> Any:
    """Return the type by which a kernel may call this function, with positional arguments."""
    typing, target = cpu_target.typing_context, cpu_target.target_context

    @cache
    def translated(arguments: tuple) -> Any:
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"nopython": True})
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Unfinished(target.codegen(), function.__name__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    @intrinsic
    def step(_: Any, *arguments: Any) -> Any:
        callee = translated(tuple(map(types.unliteral, arguments)))

        def call(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            context.add_linking_libs([callee.library])
            values = cgutils.unpack_tuple(builder, packed[0])
            return context.call_internal(builder, callee.fndesc, callee.signature, values)

        packed = types.StarArgTuple.from_types(callee.signature.args)
        return callee.signature.return_type(packed), call

    typing.refresh()
    return typing.resolve_value_type(step)

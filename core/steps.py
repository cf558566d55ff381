"""Calls from one kernel to another, for which the callee is only translated.

numba would optimise each callee and make its machine code, and then do both again inside every
caller, and every caller's caller. Here only the kernel that Python calls is optimised.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import cgutils, compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic


class _Unfinished(JITCodeLibrary):
    """A callee's code, which is kept only to be linked into its callers'."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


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

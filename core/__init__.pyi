from .arrays import Bool, EitherArray, Float, Int
from .backend import namespace, segment_sum, special_functions
from .deferred import (
    Array,
    Distribution,
    dist,
    double_precision,
    is_distribution,
    is_jax_array,
    jax,
    jitted,
    jnp,
    numpyro,
)
from .display import progress_display
from .errors import (
    InputError,
    TaskgroveWarning,
    collected_warnings,
    listing,
    plural,
    printable,
    quoted,
    suggestion,
    warn,
    whole_number,
)
from .figures import percentage, power_of_ten, written_apart, written_out
from .files import FIT_FILE, try_writing_in, writable, write_atomically, write_together
from .garbage import making_lasting_objects
from .helper import Helper, tell
from .jit import bare_kernel, for_kernels, inlined, numba_kernel
from .progress import Progress, silent
from .start import has_a_spare_core, start_quickly
from .text_files import STDIN, decoded, read_bytes, read_text, user_path
from .threads import cores, threaded_map

__all__ = [
    "FIT_FILE",
    "STDIN",
    "Array",
    "Bool",
    "Distribution",
    "EitherArray",
    "Float",
    "Helper",
    "InputError",
    "Int",
    "Progress",
    "TaskgroveWarning",
    "bare_kernel",
    "collected_warnings",
    "cores",
    "decoded",
    "dist",
    "double_precision",
    "for_kernels",
    "has_a_spare_core",
    "inlined",
    "is_distribution",
    "is_jax_array",
    "jax",
    "jitted",
    "jnp",
    "listing",
    "making_lasting_objects",
    "namespace",
    "numba_kernel",
    "numpyro",
    "percentage",
    "plural",
    "power_of_ten",
    "printable",
    "progress_display",
    "quoted",
    "read_bytes",
    "read_text",
    "segment_sum",
    "silent",
    "special_functions",
    "start_quickly",
    "suggestion",
    "tell",
    "threaded_map",
    "try_writing_in",
    "user_path",
    "warn",
    "whole_number",
    "writable",
    "write_atomically",
    "write_together",
    "written_apart",
    "written_out",
]

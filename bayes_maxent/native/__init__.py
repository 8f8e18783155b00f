"""Machine code: compiling it, keeping it, and handing it to the sampler.

Only this folder uses private names of other libraries, which is why `pyproject.toml` caps them.

- Numba: `Dispatcher._cache`, `CFunc`, `CompileResult._reduce` and `_rebuild`, the compiler's lock
- nutpie: `compile_pymc.CompiledPyMCModel`; and while it is imported, a stand-in for ArviZ
"""

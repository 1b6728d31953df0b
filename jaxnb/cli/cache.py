"""JAX's compilation cache, which makes every run after the first start quickly."""

import os

import jax
from platformdirs import user_cache_path


def use_compilation_cache() -> None:
    """In the user's own cache folder, unless they have set one for JAX. Without a usable folder, do without."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = user_cache_path("jaxnb") / "compiled"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return
        if not os.access(folder, os.W_OK):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

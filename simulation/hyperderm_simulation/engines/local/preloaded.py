"""What the process that sites are forked from imports. Frozen, it also stays shared among them."""

from hyperderm.system.garbage import lasting_imports

with lasting_imports():
    import hyperderm_simulation.engines.local.site_process  # noqa: F401

"""`python -m stackfit.child MODULE` runs one of stackfit's own modules, whatever else is on the path."""

import gc
import runpy
import sys

from stackfit.packages import import_packages

if __name__ == "__main__":
    import_packages(owns_process=True)
    from trainer.cli.main import COLLECT_AFTER

    gc.set_threshold(COLLECT_AFTER)
    runpy.run_module(sys.argv.pop(1), run_name="__main__")

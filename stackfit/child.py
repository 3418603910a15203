"""`python -m stackfit.child MODULE` runs one of stackfit's own modules, whatever else is on the path."""

import runpy
import sys

from stackfit.packages import import_packages

if __name__ == "__main__":
    import_packages(owns_process=True)
    runpy.run_module(sys.argv.pop(1), run_name="__main__")

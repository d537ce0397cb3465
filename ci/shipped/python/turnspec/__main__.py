"""`python -m turnspec` is the `turnspec` command."""

import os
import sys

from . import executable

os.execvp(executable(), ["turnspec", *sys.argv[1:]])

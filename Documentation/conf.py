# SPDX-License-Identifier: GPL-2.0
# Sphinx's settings. scripts/build-docs sets srctree to a kernel's source, for its kernel-doc.

import os
import sys
from pathlib import Path

sys.path.insert(0, os.path.join(os.environ["srctree"], "Documentation", "sphinx"))

project = "ibsa"
extensions = ["kerneldoc"]
kerneldoc_srctree = str(Path(__file__).resolve().parent.parent)
primary_domain = "c"
highlight_language = "none"
html_show_copyright = False

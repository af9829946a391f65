import sys

from add2sort.cli import main

sys.exit(main())

import sys

from cwfast.cli import main

sys.exit(main())

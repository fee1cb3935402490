import sys

from gradcheck.suite.cli import main

sys.exit(main())

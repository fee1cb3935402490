import sys

from perceptron_tutorial.cli import main

sys.exit(main())

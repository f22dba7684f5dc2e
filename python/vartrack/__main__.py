import sys

from vartrack._cli import main

sys.exit(main())

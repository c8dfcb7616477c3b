import sys

from bench.cli.main import main

if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every pipe can take a τ
    raise SystemExit(main())

"""The `hf-vlaug` console script. While this module is loaded, `import hf_vlaug` leaves torch until it is needed."""

import gc


def main() -> int:
    gc.set_threshold(50_000)  # Imports make many lasting objects, which the collector would walk again and again.
    from hf_vlaug.cli.main import main

    return main()

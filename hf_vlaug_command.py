"""The `hf-vlaug` console script. While this module is loaded, `import hf_vlaug` leaves torch until it is needed."""


def main() -> int:
    from hf_vlaug.cli.main import main

    return main()

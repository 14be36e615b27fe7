"""``dementia-nas search``, from a checkout."""

if __name__ == "__main__":
    import sys
    from pathlib import Path

    sys.path[0] = str(Path(__file__).resolve().parent.parent)  # not nas/, whose modules would shadow others

    from nas.cli.app import main

    main(["search", *sys.argv[1:]])

"""The `stackfit` command, which is also `python -m stackfit`."""

from stackfit.packages import import_packages


def run() -> None:
    import_packages(owns_process=True)
    from trainer.cli import main

    main.run()


if __name__ == "__main__":
    run()

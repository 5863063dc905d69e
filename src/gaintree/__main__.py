"""Where the `gaintree` command and `python -m gaintree` start."""


def main() -> None:
    try:
        from gaintree import cli

        cli.main()
    except KeyboardInterrupt:  # before the command has set its own handler
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()

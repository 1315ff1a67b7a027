"""Methods of estimation, their intervals and tests, and checks of the model."""

KINDS = ("robust", "likelihood", "wald", "guaranteed")  # of an interval, and of its test


def symbol_of(parameter: str) -> str:
    """Name a parameter in a sentence."""
    return "β" if parameter == "beta" else f"the {parameter}"

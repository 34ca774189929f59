def run(to: str = "") -> str:
    return to

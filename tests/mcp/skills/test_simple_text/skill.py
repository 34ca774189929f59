def run() -> str:
    return "A sentence."
